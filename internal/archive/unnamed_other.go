//go:build !linux

package archive

import (
	"io/fs"
	"os"
)

func createUnnamed(*os.Root, string, fs.FileMode) (file *os.File, link func() error) { return nil, nil }
