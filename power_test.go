//go:build linux

package ferry_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/disk"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/state"
)

// A drive models the weakest drive that ferry allows for. It knows how strongly each fact has been synced.
type drive struct {
	mu     sync.Mutex
	synced map[fact]disk.Strength
}

// A fact is the content of an inode or, with a path, that the path leads to it.
type fact struct {
	inode uint64
	path  string
}

func inodeOf(path string) uint64 {
	var status syscall.Stat_t
	_ = syscall.Stat(path, &status) // what is gone has inode 0
	return status.Ino
}

func (d *drive) note(fd int, strength disk.Strength) {
	if strength > disk.Sent {
		for known, before := range d.synced {
			d.synced[known] = max(before, strength)
		}
		return
	}
	open := fmt.Sprint("/proc/self/fd/", fd)
	path, _ := os.Readlink(open)
	d.synced[fact{inode: inodeOf(open)}] = disk.Sent
	for _, name := range state.Names(open) {
		entry := fact{inodeOf(filepath.Join(path, name)), filepath.Join(path, name)}
		d.synced[entry] = max(d.synced[entry], disk.Sent)
	}
}

// weakerThan lists the files and names at or under paths that have not been synced as strongly as wanted.
func (d *drive) weakerThan(wanted disk.Strength, paths ...string) (weak []string) {
	for _, top := range paths {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			inode := inodeOf(path)
			if err != nil || d.synced[fact{inode, path}] < wanted || !entry.IsDir() && d.synced[fact{inode: inode}] < wanted {
				weak = append(weak, path)
			}
			return nil
		})
	}
	return weak
}

// The power may fail at any sync of a warm trip. Whatever record is then in place, all that it refers to must survive with it.
func TestPromise4AWarmTripSurvivesAPowerLossWithFourFullSyncs(t *testing.T) {
	top, _ := filepath.EvalSymlinks(t.TempDir())
	home, checkout := filepath.Join(top, "state"), filepath.Join(top, "checkout")
	t.Setenv("FERRY_HOME", home)
	t.Cleanup(func() { awaitRemoval(home) })
	edit := func(text string) {
		if err := os.MkdirAll(checkout, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(checkout, "here"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	trip := func() string {
		result, err := ferry.Run(t.Context(), checkout, ferry.Options{Command: []string{"cp", "here", "there"}})
		if err != nil || result.State != ferry.Landed {
			t.Fatalf("%+v, %v", result, err)
		}
		return result.ID
	}
	stored := func() []string {
		manifests, _ := filepath.Glob(home + "/repositories/*/manifests/[0-9a-f]*")
		packs, _ := filepath.Glob(home + "/repositories/*/blobs/pack/*")
		return append(manifests, packs...)
	}
	d := &drive{synced: map[fact]disk.Strength{}}
	var earlier string
	var flushedIn []runs.State
	defer disk.Observe(func(fd int, strength disk.Strength) {
		d.mu.Lock()
		defer d.mu.Unlock()
		var current runs.State
		for _, id := range state.Names(home + "/runs") {
			dir := filepath.Join(home, "runs", id)
			record, err := state.Load[runs.Record](dir + "/record")
			if earlier == "" || id == earlier || err != nil {
				continue
			}
			current = record.State
			needed := stored()
			if record.Collected {
				needed = append(needed, dir+"/result", dir+"/objects-0")
			}
			if weak := d.weakerThan(disk.Ordered, needed...); weak != nil {
				t.Errorf("a %s record may survive without:\n%s", record.State, strings.Join(weak, "\n"))
			}
			if d.synced[fact{inode: inodeOf(dir + "/record")}] < disk.Ordered || d.synced[fact{inodeOf(dir), dir}] < disk.Ordered {
				t.Errorf("a %s record may be torn, or lose its folder", record.State)
			}
		}
		d.note(fd, strength)
		if strength == disk.Flushed && earlier != "" {
			flushedIn = append(flushedIn, current)
		}
	})()
	edit("first")
	first := trip()
	d.mu.Lock()
	earlier = first
	d.mu.Unlock()
	edit("the second")
	dir := filepath.Join(home, "runs", trip())

	// They come before the command starts, before the node is let go, at the landing's commit, and at the end.
	if got := fmt.Sprint(flushedIn); got != "[running held held landed]" {
		t.Errorf("there were full syncs in the states %s", got)
	}
	if weak := d.weakerThan(disk.Flushed, dir, checkout+"/there"); weak != nil {
		t.Errorf("the trip has ended, and these may still be lost:\n%s", strings.Join(weak, "\n"))
	}
}
