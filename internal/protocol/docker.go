package protocol

import "github.com/ferry/ferry/internal/fault"

// NoDockerIn returns the refusal of --docker in a kind of sandbox that is not the built-in one.
func NoDockerIn(place string) error {
	return fault.New(fault.Uncontained, "--docker needs the built-in sandbox, and cannot be had %s", place).
		WithHint("use it on a Linux machine with no image and no --sandbox, or start a compose file's services with --services")
}
