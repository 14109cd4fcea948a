package config

import (
	"path"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/ignore"
)

// Reroot takes globs of --withhold that count from one folder, and returns those
// that mean the same files counted from another. A glob may also be a full path, or lead out with "..".
func Reroot(globs []string, from, to string) (moved []string) {
	names := strings.Split(strings.Trim(to, "/"), "/")
	for _, glob := range globs {
		glob, negated := strings.CutPrefix(glob, "!")
		glob, folder := strings.CutSuffix(glob, "/")
		if glob == "" {
			continue
		} else if !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		fullGlobs := []string{path.Join(ignore.Literal(from), glob)}
		if strings.HasPrefix(glob, to+"/") {
			fullGlobs = append(fullGlobs, glob)
		}
		for _, full := range fullGlobs {
			for _, rest := range globsBelow(strings.Split(full[1:], "/"), names) {
				if folder && rest != everything {
					rest += "/"
				}
				if negated {
					rest = "!" + rest
				}
				moved = append(moved, rest)
			}
		}
	}
	return moved
}

// globsBelow returns what is left of a glob's segments inside the folder that names lead to.
func globsBelow(segments, names []string) (globs []string) {
	segments = slices.CompactFunc(segments, func(a, b string) bool { return a == "**" && b == "**" })
	// reached holds each count of segments that the names so far can have used up.
	reached := []int{0}
	for _, name := range names {
		var next []int
		for _, used := range reached {
			if used < len(segments) && segments[used] == "**" {
				next = append(next, used)
				used++ // it may also stand for no folder
			}
			if used == len(segments) {
				next = append(next, used)
			} else if ignore.Withholding([]string{"/" + segments[used]}).Ignores(name + "/") {
				next = append(next, used+1)
			}
		}
		slices.Sort(next)
		reached = slices.Compact(next)
	}
	for _, used := range reached {
		if used == len(segments) {
			globs = append(globs, everything)
		} else {
			globs = append(globs, "/"+strings.Join(segments[used:], "/"))
		}
	}
	return globs
}
