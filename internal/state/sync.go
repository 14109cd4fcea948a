package state

import (
	"os"

	"github.com/ferry/ferry/internal/disk"
)

// syncs say how a new file is synced: its content before it gets its name, and then that name.
type syncs struct {
	content, name disk.Strength
	// needed are files and folders that are synced with the content.
	needed []string
}

// durably is the least that makes a file Durable, and keeps its name from surviving without its content or without needed.
func durably(needed ...string) *syncs {
	return &syncs{content: disk.Ordered, name: disk.Flushed, needed: needed}
}

// SaveAfter is a Durable Save of a value that refers to other files. They need no sync of their own: if the value
// survives a loss of power, so does the content of each file in needed, and the names in each folder there.
// All must be in the same state folder.
func SaveAfter[T any](path string, value *T, needed ...string) error {
	data, err := Encode(value)
	if err != nil {
		return err
	}
	return put(path, summed(data), durably(needed...), os.Rename)
}

// SyncDir makes the names in a folder durable.
func SyncDir(path string) error { return syncPaths(disk.Flushed, nil, path) }

// syncPaths syncs the files and folders at paths side by side, and with them open unless that is nil.
func syncPaths(strength disk.Strength, open *os.File, paths ...string) error {
	var files []*os.File
	if open != nil {
		files = append(files, open)
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		files = append(files, file)
	}
	return disk.Sync(strength, files...)
}
