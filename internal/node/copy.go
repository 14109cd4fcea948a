//go:build linux

package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/archive"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// copyArchive is a session's side of a copy. It runs as a command in the
// sandbox, so it sees and may do just what any other does. A place for unpack
// is the name of what comes, a slash, and the destination.
func copyArchive(verb, place string) error {
	var name string
	if verb == protocol.UnpackVerb {
		name, place, _ = strings.Cut(place, "/")
	}
	place = inHomeFolder(place)
	var err error
	switch {
	case place == "":
		return errUsage
	case verb == protocol.PackVerb:
		err = archive.Pack(os.Stdout, place)
	case name == "":
		err = archive.Unpack(os.Stdin, filepath.Clean(place), nil)
	default:
		err = archive.Unpack(os.Stdin, archive.Target(place, name), nil)
	}
	for code, kind := range protocol.CopyFailures {
		if err != nil && fault.From(err, fault.Transfer).Kind == kind {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(code)
		}
	}
	return err
}

// inHomeFolder spells out a leading "~".
func inHomeFolder(place string) string {
	if rest, ok := strings.CutPrefix(place, "~"); ok && (rest == "" || rest[0] == '/') {
		return os.Getenv("HOME") + rest
	}
	return place
}
