package source

import (
	"errors"
	"os/exec"
)

// isOpen reports whether any of the user's processes has a file open.
func isOpen(path string) (open, known bool) {
	ids, err := exec.Command("/usr/sbin/lsof", "-t", "--", path).Output()
	_, ran := errors.AsType[*exec.ExitError](err) // it exits 1 if it finds none
	return len(ids) > 0, err == nil || ran
}
