//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// follow returns the real path of something that exists, or else "", and the
// symlinks on the way to it, each by its own real path.
func follow(path string) (real string, links []mount) {
	const mostLinks = 40 // as the kernel has it
	if !filepath.IsAbs(path) {
		return "", nil
	}
	real = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(real, name)
		if name == "" || name == "." || name == ".." {
			real = next
			continue
		}
		destination, err := os.Readlink(next)
		if failure, ok := err.(*os.PathError); ok && failure.Err == unix.EINVAL { //nolint:errorlint // as os returns it
			real = next
			continue
		}
		if err != nil || len(links) == mostLinks {
			return "", nil
		}
		links = append(links, mount{Kind: symlink, Source: destination, Target: next})
		if rest = destination + "/" + rest; filepath.IsAbs(destination) {
			real = "/"
		}
	}
	return real, links
}

// resolve returns the real path of something that exists.
func resolve(path string) (string, bool) {
	absolute, err := filepath.Abs(path)
	if err != nil || path == "" {
		return "", false
	}
	real, _ := follow(absolute)
	return real, real != ""
}
