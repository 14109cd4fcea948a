//go:build !linux

package workspace

import (
	"errors"

	"github.com/ferry/ferry/internal/tree"
)

// Only Linux is ever a node.

func exchange(*tree.Dir, string, *tree.Dir, string) error { return errors.ErrUnsupported }

func renameIfFree(*tree.Dir, string, *tree.Dir, string) error { return errors.ErrUnsupported }
