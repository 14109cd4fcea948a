package protocol

import "github.com/ferry/ferry/internal/fault"

// DockerHub is the host that an engine asks first for an image whose name has no registry.
const DockerHub = "registry-1.docker.io"

// NoDockerIn returns the refusal of --docker in a kind of sandbox that is not the built-in one.
func NoDockerIn(place string) error {
	return fault.New(fault.Uncontained, "--docker needs the built-in sandbox, and cannot be had %s", place).
		WithHint("use a Linux machine with no image, or leave it out; --services starts a compose file beside any container")
}
