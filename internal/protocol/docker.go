package protocol

import "github.com/ferry/ferry/internal/fault"

// NoDockerIn returns the refusal of --docker in a kind of sandbox that is not the built-in one.
func NoDockerIn(place string) error {
	return fault.New(fault.Uncontained, "--docker needs the built-in sandbox, and cannot be had %s", place).
		WithHint("use a Linux machine with no image, or leave it out; --services starts a compose file beside any container")
}
