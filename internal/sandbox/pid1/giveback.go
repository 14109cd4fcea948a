//go:build linux

package pid1

import (
	"errors"
	"strconv"

	"github.com/ferry/ferry/internal/sandbox/control"
)

// giveBack does what the init of a container that was killed has left undone. It takes a user, a group and folders.
func giveBack(args []string) error {
	if len(args) < 2 {
		return errors.New("a group is missing")
	}
	uid, uidErr := strconv.Atoi(args[0])
	gid, gidErr := strconv.Atoi(args[1])
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	root := rootInit{User: control.Owner{UID: uid, GID: gid}, Writable: args[2:]}
	return root.restoreOwner()
}
