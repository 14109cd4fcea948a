package ferry

import (
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// A place is a path in the sandbox, and what lies there.
type place struct{ what, path string }

type places []place

// holds reports whether the clean path inner is outer, or lies in it.
func holds(outer, inner string) bool {
	return strings.HasPrefix(inner+"/", strings.TrimSuffix(outer, "/")+"/")
}

// claim refuses a path that equals, lies in or shadows an earlier one.
func (p *places) claim(what, path string) error {
	for _, other := range *p {
		relation := ""
		switch {
		case path == other.path:
			relation = "is also the place of " + other.what
		case holds(other.path, path):
			relation = "lies in " + other.what
		case holds(path, other.path):
			relation = "would hide " + other.what + " at " + other.path
		default:
			continue
		}
		return fault.New(fault.Usage, "%s: %q %s; nothing was started", what, path, relation).WithHint("give it another name or destination, after a colon")
	}
	*p = append(*p, place{what, path})
	return nil
}

// checkSegments refuses a relative path that is not plainly one place beneath its folder.
func checkSegments(what, path string) error {
	const longestName, longestPath = 255, 1024
	flaw := ""
	for segment := range strings.SplitSeq(path, "/") {
		switch {
		case segment == "":
			flaw = "an empty segment"
		case segment == "." || segment == "..":
			flaw = "a segment " + segment
		case strings.ContainsFunc(segment, unicode.IsControl):
			flaw = "a control character"
		case len(segment) > longestName || len(path) > longestPath:
			flaw = "too many characters"
		}
	}
	if flaw != "" {
		return fault.New(fault.Usage, "%s: %q has %s; nothing was started", what, path, flaw).WithHint("give a plain name, or a path under %s such as notes/plan.md", protocol.WorkspaceDir)
	}
	return nil
}

func checkName(what, name string) error {
	err := checkSegments(what, name)
	if err == nil && strings.Contains(name, "/") {
		return fault.New(fault.Usage, "%s: %q is more than one name; nothing was started", what, name).WithHint("a source lies directly in %s", protocol.WorkspaceDir)
	}
	return err
}

// systemFolders are the sandbox's own, whatever kind it is.
var systemFolders = []string{"/.ferry", "/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr"}

// syncDest returns an absolute path, or one that starts with "~/".
func syncDest(what, dest string) (string, error) {
	home := strings.TrimSuffix(os.Getenv("HOME"), "/")
	if rest, ok := strings.CutPrefix(dest, home+"/"); ok && home != "" {
		dest = "~/" + rest
	}
	switch {
	case dest == "~" || dest == "/tmp" || holds(dest, "/var/tmp") || holds(dest, protocol.WorkspaceDir) || holds(dest, home) ||
		slices.ContainsFunc(systemFolders, func(folder string) bool { return holds(folder, dest) }):
		return "", fault.New(fault.Usage, "%s: %q is the sandbox's own; nothing was started", what, dest).WithHint("give a destination after a colon, such as ~/state or state")
	case strings.HasPrefix(dest, "~/"):
		return dest, checkSegments(what, dest[2:])
	case strings.HasPrefix(dest, "/"):
		return dest, checkSegments(what, dest[1:])
	}
	return protocol.WorkspaceDir + "/" + dest, checkSegments(what, dest)
}
