//go:build linux

package docker

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/state"
)

// storageDriver is the one whose layout clearStore knows.
const storageDriver = "overlay2"

// clearStore leaves the images and the build cache of earlier runs, and removes the rest. It comes before the engine, which
// would start some old containers again, and they could then write to this run's files.
func clearStore() error {
	layers := filepath.Join(StoreDir, storageDriver)
	mounts := filepath.Join(StoreDir, "image", storageDriver, "layerdb", "mounts")
	var doomed []string
	for _, container := range state.Names(mounts) {
		for _, name := range []string{"mount-id", "init-id"} {
			layer := nameIn(filepath.Join(mounts, container, name))
			if layer == "" {
				continue
			}
			if link := nameIn(filepath.Join(layers, layer, "link")); link != "" {
				doomed = append(doomed, filepath.Join(layers, "l", link))
			}
			doomed = append(doomed, filepath.Join(layers, layer))
		}
	}
	doomed = append(doomed, mounts)
	for _, name := range []string{"containers", "containerd", "volumes", "network", "plugins", "swarm"} {
		doomed = append(doomed, filepath.Join(StoreDir, name))
	}
	var err error
	for _, path := range doomed {
		err = errors.Join(err, state.RemoveAll(path))
	}
	return err
}

// nameIn returns the content of a file if that is one plain name, and otherwise "".
func nameIn(file string) string {
	content, _ := os.ReadFile(file) // the engine may have been killed before it wrote that
	if name := string(content); filepath.IsLocal(name) && name != "." && filepath.Base(name) == name {
		return name
	}
	return ""
}
