package tree

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/testbed"
)

// onDiskAndInMemory runs test in a folder that holds "mapped" and "other", on both kinds of file system.
func onDiskAndInMemory(t *testing.T, test func(*testing.T, *Dir)) {
	for name, parent := range map[string]string{"on disk": "/var/tmp", "in memory": "/dev/shm"} {
		t.Run(name, func(t *testing.T) {
			path, err := os.MkdirTemp(parent, "ferry")
			if err != nil {
				testbed.Missing(t, "a writable "+parent)
			}
			defer os.RemoveAll(path)
			testbed.Write(t, path, map[string]string{"mapped": "0", "other": "0"})
			d, err := OpenDir(path)
			must(t, err)
			defer d.Close()
			test(t, d)
		})
	}
}

// mapFile leaves no descriptor open, so that only the mapping refers to the file.
func mapFile(t *testing.T, path string) []byte {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	return memory
}

func TestEachWriteThroughAMappingIsSeen(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, d *Dir) {
		memory, root := mapFile(t, d.Join("mapped")), new(Item)
		rescan := func(want string) {
			t.Helper()
			root = reload(t, root, time.Time{})
			if _, hashed := scan(t, d, root); hashed != want {
				t.Errorf("the scan took %q for changed, want %q", hashed, want)
			}
		}
		memory[0]++
		rescan("mapped other ")
		memory[0]++
		rescan("mapped ")
		rescan("")
		memory[0]++
		must(t, unix.Munmap(memory))
		rescan("mapped ")
		rescan("")
	})
}

func TestAMappingThatComesAndGoesBetweenScansIsSeen(t *testing.T) {
	onDiskAndInMemory(t, func(t *testing.T, d *Dir) {
		must(t, os.Chtimes(d.Join("mapped"), time.Time{}, time.Unix(1, 0))) // so that a change shows on a coarse clock
		root := new(Item)
		scan(t, d, root)
		// On tmpfs, a page that is read first is then written without a fault.
		memory := mapFile(t, d.Join("mapped"))
		if memory[0] == '0' {
			memory[0] = '1'
		}
		must(t, unix.Munmap(memory))
		if _, hashed := scan(t, d, root); hashed != "mapped " {
			t.Errorf("the scan took %q for changed", hashed)
		}
	})
}
