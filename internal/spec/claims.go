package spec

import (
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
)

// A claim is a path in the sandbox, and the option that puts something there.
type claim struct{ what, path string }

type claims []claim

// add refuses a path that equals, lies in or would hide an earlier one.
func (c *claims) add(what, path string) error {
	for _, other := range *c {
		var relation string
		switch {
		case path == other.path:
			relation = "is also the place of " + other.what
		case paths.Holds(other.path, path):
			relation = "lies in " + other.what
		case paths.Holds(path, other.path):
			relation = "would hide " + other.what + " at " + other.path
		default:
			continue
		}
		return fault.New(fault.Usage, "%s: %q %s; nothing was started", what, path, relation).
			WithHint("give it another name or destination, after a colon")
	}
	*c = append(*c, claim{what, path})
	return nil
}

// addInWorkspace is add for a path that counts from the workspace.
func (c *claims) addInWorkspace(what, path string) error {
	if err := checkSegments(what, path); err != nil {
		return err
	}
	return c.add(what, protocol.WorkspaceDir+"/"+path)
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
	if flaw == "" {
		return nil
	}
	return fault.New(fault.Usage, "%s: %q has %s; nothing was started", what, path, flaw).
		WithHint("give a plain name, or a path under %s such as notes/plan.md", protocol.WorkspaceDir)
}

// systemFolders are the sandbox's own, whatever kind it is.
var systemFolders = []string{"/.ferry", "/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr"}

// syncDest returns where a synced folder lies in the sandbox: an absolute path, or one that starts with "~/".
func syncDest(what, dest string) (string, error) {
	home := strings.TrimSuffix(os.Getenv("HOME"), "/")
	if rest, ok := strings.CutPrefix(dest, home+"/"); ok && home != "" {
		dest = "~/" + rest
	}
	wouldHide := func(folder string) bool { return paths.Holds(dest, folder) }
	liesIn := func(folder string) bool { return paths.Holds(folder, dest) }
	switch {
	case dest == "~" || dest == "/tmp",
		slices.ContainsFunc([]string{"/var/tmp", protocol.WorkspaceDir, home}, wouldHide),
		slices.ContainsFunc(systemFolders, liesIn):
		return "", fault.New(fault.Usage, "%s: %q is the sandbox's own; nothing was started", what, dest).
			WithHint("give a destination after a colon, such as ~/state or state")
	case strings.HasPrefix(dest, "~/"):
		return dest, checkSegments(what, dest[2:])
	case strings.HasPrefix(dest, "/"):
		return dest, checkSegments(what, dest[1:])
	}
	return protocol.WorkspaceDir + "/" + dest, checkSegments(what, dest)
}
