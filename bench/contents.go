//go:build linux

package main

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry"
)

// contents has the checksum of each tracked file of a tree, and of each symlink's target.
type contents map[string]uint32

// contentsOf returns the checksums of a tree. It also brings the tree and its repository into the page cache.
func (l *lab) contentsOf(tree string) contents {
	l.shell(tree, "find .git -type f -exec cat {} + | wc -c")
	list, _ := l.run(tree, "git", "ls-files", "-z")
	found, err := checksums(tree, strings.Split(strings.TrimSuffix(list, "\x00"), "\x00"))
	must(err)
	return found
}

// expectIn ends the suite unless dir has every file, with the same bytes.
func (c contents) expectIn(dir, contestant string) {
	found, err := checksums(dir, slices.Sorted(maps.Keys(c)))
	check(err == nil, "%s did not copy the tree: %v", contestant, err)
	for path, sum := range c {
		check(found[path] == sum, "%s did not copy the bytes of %s", contestant, path)
	}
}

// less returns the files that are not among withheld. Linux has a comment that is masked.
func (c contents) less(withheld []ferry.Withheld) contents {
	check(len(withheld) <= len(c)/100, "%d files were withheld", len(withheld))
	rest := maps.Clone(c)
	for _, w := range withheld {
		delete(rest, w.Path)
	}
	return rest
}

// expectSameInside ends the suite unless a trip finds the bytes that tree has,
// less those that the last trip withheld.
func (l *lab) expectSameInside(tree string) {
	script := "git ls-files -z -- ."
	for _, w := range l.withheld {
		script += " ':(exclude,literal)" + w.Path + "'"
	}
	script += " | xargs -0 cat | cksum"
	want, _ := l.shell(tree, script)
	l.trip(tree, fmt.Sprintf(`test "$(%s)" = %q`, script, strings.TrimSpace(want)))
}

func checksums(dir string, paths []string) (contents, error) {
	const readers = 4
	sums := make([]uint32, len(paths))
	var group errgroup.Group
	for reader := range readers {
		group.Go(func() (err error) {
			buffer := make([]byte, 256<<10)
			for i := reader; i < len(paths) && err == nil; i += readers {
				sums[i], err = checksum(filepath.Join(dir, paths[i]), buffer)
			}
			return err
		})
	}
	err := group.Wait()
	found := make(contents, len(paths))
	for i, path := range paths {
		found[path] = sums[i]
	}
	return found, err
}

func checksum(path string, buffer []byte) (uint32, error) {
	if target, err := os.Readlink(path); err == nil {
		return crc32.ChecksumIEEE(fmt.Append(nil, "link ", target)), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	sum := crc32.NewIEEE()
	_, err = io.CopyBuffer(sum, struct{ io.Reader }{file}, buffer)
	return sum.Sum32(), errors.Join(err, file.Close())
}
