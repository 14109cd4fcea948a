package config

import (
	"path"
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
func globsBelow(segments, names []string) []string {
	switch {
	case len(segments) == 0:
		return []string{everything}
	case len(names) == 0:
		return []string{"/" + strings.Join(segments, "/")}
	case segments[0] == "**":
		return append(globsBelow(segments, names[1:]), globsBelow(segments[1:], names)...)
	case ignore.Withholding([]string{"/" + segments[0]}).Ignores(names[0] + "/"):
		return globsBelow(segments[1:], names[1:])
	}
	return nil
}
