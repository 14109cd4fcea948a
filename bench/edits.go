//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

func init() {
	register(suite{name: "edits", title: "A 1-byte edit of 500 MB, over SSH", rank: 41, measure: largeEdits})
}

// rsyncDelta keeps a file's old version whole until the new one is, as ferry does.
const rsyncDelta = `rsync -a --no-whole-file --no-o --no-g -e "$SSH"`

func largeEdits(l *lab) {
	node := l.startNode()
	tree, copied := l.path("large"), l.path("large-rsync")
	l.shell(l.dir, `git init -q large; cd large; head -c 500000000 /dev/urandom >data
		git -c core.compression=0 add data; git commit -qm data
		mkdir ../large-rsync; cp data ../large-rsync`)
	byRsync := func(script string) time.Duration {
		_, took := l.shell(copied, fmt.Sprintf("SSH=%q\n", node.ssh)+script)
		return took
	}
	l.trip(tree, "true")
	byRsync(rsyncDelta + " data node:data")
	edits := 0
	edit := func() string {
		edits++
		// rsync passes over a file that has the same size and time, to the second.
		const script = "printf %d | dd of=data bs=1 seek=%d conv=notrunc 2>/dev/null; touch -d @%d data"
		return fmt.Sprintf(script, edits%10, edits*7_000_000, 1e9+edits)
	}
	trip := func(script string) time.Duration {
		_, took := l.trip(tree, script)
		return took
	}
	for _, way := range []struct {
		name        string
		ferry, peer func() time.Duration
	}{
		{"out", func() time.Duration {
			l.shell(tree, edit())
			return trip("true")
		}, func() time.Duration {
			l.shell(copied, edit())
			return byRsync(rsyncDelta + " data node:data; $SSH node true")
		}},
		{"back", func() time.Duration {
			return trip(edit())
		}, func() time.Duration {
			return byRsync(fmt.Sprintf("$SSH node %q; ", edit()) + rsyncDelta + " node:data data")
		}},
	} {
		var moved, stored int64
		counted := func() time.Duration {
			trip("true") // so that only the edit is new to the next trip
			l.run(l.dir, "sync")
			before := usedBytes(l.dir, node.Home)
			node.traffic()
			took := way.ferry()
			moved = max(moved, node.traffic())
			stored = max(stored, usedBytes(l.dir, node.Home)-before)
			l.run(l.dir, "sync")
			return took
		}
		l.peak = 0
		times := race(1, min(l.rounds, 3), 15*time.Second, counted, way.peer)
		l.versus(way.name+": the whole trip", times[0], times[1], "rsync", 1)
		l.row(way.name+": on the stream", size(moved), "", "", "under 1 MB", moved < 1e6)
		l.row(way.name+": stored, on both sides", size(stored), "", "", "under 1 MB", stored < 1e6)
		l.memoryRow(way.name)
	}
	sum, _ := l.shell(tree, "cksum data")
	l.trip(tree, fmt.Sprintf(`test "$(cksum data)" = %q`, sum[:len(sum)-1]))
}

// usedBytes adds up the blocks of the files and folders in dirs, and counts hard links once.
func usedBytes(dirs ...string) (total int64) {
	seen := map[uint64]bool{}
	for _, dir := range dirs {
		must(filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
			if os.IsNotExist(err) {
				return nil
			} else if err != nil {
				return err
			}
			if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
				seen[stat.Ino] = true
				total += stat.Blocks * 512
			}
			return nil
		}))
	}
	return total
}
