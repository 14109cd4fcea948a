//go:build linux

package conformance

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

// onDiskAndInMemory runs test with the project and the node on each of two kinds of file system.
func onDiskAndInMemory(t *testing.T, test func(*world)) {
	in := func(parent string) func(*world) {
		return func(w *world) {
			dir, err := os.MkdirTemp(parent, "ferry")
			if err != nil {
				testbed.Missing(w, "a writable "+parent)
			}
			w.Cleanup(func() { w.eventually("the folder is gone", func() bool { return state.RemoveAll(dir) == nil }) })
			w.dir = dir + "/project"
			w.nodeDir = dir + "/state"
			w.env = append(w.env, "FERRY_HOME="+w.nodeDir)
			w.check(os.Chmod(dir, 0o755))
			w.check(os.Mkdir(w.dir, 0o755))
		}
	}
	on(t, test, backend{name: "on disk", setUp: in("/var/tmp")}, backend{name: "in memory", setUp: in("/dev/shm")})
}

// mapFirstByte maps a file so that a write to the returned byte is one to the file.
func (w *world) mapFirstByte(path string) *byte {
	w.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	w.check(err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	w.check(err)
	w.Cleanup(func() { _ = unix.Munmap(memory) })
	return &memory[0]
}

func TestPromise4EachMappedWriteInASessionComesHome(t *testing.T) {
	onDiskAndInMemory(t, func(w *world) {
		w.commit("echo 0 >db")
		w.up().exits(0)
		mapped := w.mapFirstByte(w.treeOnNode() + "/db")
		for _, digit := range "12" {
			*mapped = byte(digit)
			w.session("pull").exits(0)
			w.has("db", string(digit)+"\n")
		}
		*mapped = '3'
		w.session("down").exits(0)
		w.ferry("apply", "dev").exits(0)
		w.has("db", "3\n")
	})
}

func TestPromise2EachMappedWriteAtHomeTravels(t *testing.T) {
	onDiskAndInMemory(t, func(w *world) {
		// Only so much makes ferry take ids from git's index.
		w.commit("head -c 2000000 /dev/zero >db")
		mapped := w.mapFirstByte(w.dir + "/db")
		*mapped = '1'
		w.eventually("git trusts the file's status", func() bool {
			return w.sh("git commit -qam mapped --allow-empty; touch .git/index; stat -c %Z db .git/index | uniq | wc -l") == "2\n"
		})
		for _, digit := range "234" {
			*mapped = byte(digit)
			w.run("head -c 1 db").exits(0).prints(string(digit))
		}
	})
}
