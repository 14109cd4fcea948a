//go:build linux

package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/parcel"
	"github.com/ferry/ferry/internal/protocol"
)

// copyParcel is a session's side of a copy. It runs as a command in the
// sandbox, so it sees and may do just what any other does. A place for unpack
// is the name of what comes, a slash, and the destination.
func copyParcel(verb, place string) error {
	var name string
	if verb == protocol.UnpackVerb {
		name, place, _ = strings.Cut(place, "/")
	}
	if rest, ok := strings.CutPrefix(place, "~"); ok && (rest == "" || rest[0] == '/') {
		place = os.Getenv("HOME") + rest
	}
	var err error
	switch {
	case place == "":
		return errUsage
	case verb == protocol.PackVerb:
		err = parcel.Pack(os.Stdout, place)
	case name == "":
		err = parcel.Unpack(os.Stdin, filepath.Clean(place), nil)
	default:
		err = parcel.Unpack(os.Stdin, parcel.Target(place, name), nil)
	}
	if errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(protocol.NotFoundCode)
	}
	return err
}
