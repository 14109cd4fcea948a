//go:build linux

package main

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// A damage is done between two runs, to state that no run is using and that ferry can make again.
type damage struct {
	name string
	// globs choose files and folders, in the state folders of home and of the SSH node.
	globs []string
	// harms has the ways to harm one file, of which the seed picks one.
	harms []func(path string) error
}

const (
	inStores     = "node/stores/*/*/"
	inWorkspaces = inStores + "workspaces/*/*/"
)

var (
	noDamage = damage{name: "no damage"}
	anyHarm  = []func(string) error{os.Remove, cutShort, overwrite}
	damages  = []damage{
		noDamage, noDamage, noDamage, noDamage, noDamage, noDamage,
		{"idle workspace's files damaged", []string{inWorkspaces + "root/*/src/3", inWorkspaces + "root/*/journal"}, anyHarm},
		{"idle workspace given a file", []string{inWorkspaces + "root/*/src/5/5.txt"}, []func(string) error{plantBeside}},
		{"idle workspace's records damaged", []string{inWorkspaces + "stat-*", inWorkspaces + "ledger"}, anyHarm},
		{"store's manifests damaged", []string{inStores + "manifests"}, anyHarm},
		{"store's objects damaged", []string{inStores + "blobs", inStores + "history"}, anyHarm},
	}
)

func cutShort(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Truncate(path, info.Size()/2)
}

// overwrite changes a few bytes in the middle, so all but the smallest files keep their size.
func overwrite(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		_, err = file.WriteAt([]byte("damage"), info.Size()/2)
	}
	return errors.Join(err, file.Close())
}

// plantBeside adds a file with the same owner.
func plantBeside(path string) error {
	var status syscall.Stat_t
	if err := syscall.Stat(path, &status); err != nil {
		return err
	}
	if err := os.WriteFile(path+".planted", []byte("nobody's work\n"), 0o644); err != nil {
		return err
	}
	return os.Chown(path+".planted", int(status.Uid), int(status.Gid))
}

// damageIdleState reports whether there was anything to damage.
func (e *episode) damageIdleState() (done bool) {
	if e.damage.harms == nil {
		return false
	}
	harm := pick(rand.New(rand.NewPCG(*seed, ^uint64(e.number))), e.damage.harms...)
	for _, glob := range e.damage.globs {
		here, _ := filepath.Glob(filepath.Join(e.state, glob))
		far, _ := filepath.Glob(filepath.Join(e.farState, glob))
		for _, top := range slices.Concat(here, far) {
			// The last run's supervisor may still be removing files, so one that is gone is passed over.
			_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Type().IsRegular() && harm(path) == nil {
					done = true
				}
				return nil
			})
		}
	}
	return done
}
