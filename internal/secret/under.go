package secret

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// Under returns rules for a tree that is no project but a folder of the user's,
// such as ~/.codex. The built-in names then see each path behind each of dirs,
// which are the folder's absolute path as typed and with its symlinks resolved.
// Paths are still given, and the user's globs matched, from the tree's root.
func (r *Rules) Under(dirs ...string) *Rules {
	under := *r
	under.places = slices.Clone(r.places)
	for _, dir := range dirs {
		under.places = append(under.places, strings.TrimPrefix(strings.TrimSuffix(dir, "/")+"/", "/"))
	}
	slices.Sort(under.places)
	under.places = slices.Compact(under.places)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q", r.fingerprint, under.places))
	under.fingerprint = hex.EncodeToString(sum[:])
	return &under
}

func (r *Rules) nameRule(path string) *nameRule {
	for _, place := range r.places {
		if rule := r.names.find(place + path); rule != nil {
			return rule
		}
	}
	return r.names.find(path)
}

// protectedAtHome adds to protectedPaths what counts only outside a project.
var protectedAtHome = []protectedGroup{
	{"ferry reads it", []string{".config/ferry/*"}},
	{"git trusts it", []string{".config/git/*"}},
	{"ssh trusts it", []string{".ssh/*"}},
	{"your shell runs it", []string{".config/fish/*", ".local/bin/*"}},
	{"an editor runs or trusts it", []string{".config/nvim/*", ".vim/*", ".emacs.d/*"}},
	{"a coding agent runs or trusts it", []string{
		".claude/claude.md", ".claude/rules/*", ".claude/output-styles/*", ".claude/shell-snapshots/*", ".claude/session-env/*",
		".claude/local/*", ".claude/*.sh", ".gemini/gemini.md", ".gemini/skills/*", ".gemini/policies/*", ".gemini/trustedfolders.json",
		".config/opencode/*", ".pi/agent/*",
	}},
}

// records are what agents only write and show again, in folders that are
// otherwise protected as a whole.
var records = []string{
	"*/.codex/sessions/*", "*/.codex/archived_sessions/*", "*/.codex/log/*", "*/.codex/history.jsonl", "*/.codex/session_index.jsonl",
	"*/.pi/agent/sessions/*",
}

// Protected is the function Protected, for a path of the tree that r judges.
func (r *Rules) Protected(path string) (why string, ok bool) {
	for _, place := range r.places {
		if slices.ContainsFunc(records, func(glob string) bool { return matchFold(glob, "/"+place+path) }) {
			continue
		}
		if why, ok = findProtected(slices.Concat(protectedPaths, protectedAtHome), place+path); ok {
			return why, true
		}
	}
	return Protected(path)
}
