package paths

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Matches lists the existing files that match a full path in which "*" stands for any part of a name.
// A path without one is returned as it is.
func Matches(glob string) []string {
	star := strings.IndexByte(glob, '*')
	if star < 0 {
		return []string{glob}
	}
	dir := glob[:strings.LastIndexByte(glob[:star], '/')+1]
	names, _ := fs.Glob(os.DirFS(dir), glob[len(dir):]) // a malformed pattern matches nothing
	for i, name := range names {
		names[i] = dir + name
	}
	return names
}

// Ways finds each place that decides what some full paths lead to: the folders and symlinks on the way, and the end,
// whether or not it exists. No place has a symlink above it.
func Ways(fulls []string) (places []string) {
	ends := map[string]string{"": "/"}
	isAbsent := map[string]bool{}
	var follow func(full string) string
	follow = func(full string) string {
		if end, isKnown := ends[full]; isKnown {
			return end
		}
		slash := strings.LastIndexByte(full, '/')
		place := filepath.Join(follow(full[:slash]), full[slash:])
		places = append(places, place)
		ends[full] = place // this ends a loop of symlinks
		if isAbsent[filepath.Dir(place)] {
			isAbsent[place] = true
			return place
		}
		target, err := os.Readlink(place)
		isAbsent[place] = errors.Is(err, fs.ErrNotExist)
		if err == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Dir(place) + "/" + target
			}
			ends[full] = follow(target)
		}
		return ends[full]
	}
	for _, full := range fulls {
		if filepath.IsAbs(full) {
			follow(full)
		}
	}
	return places
}
