package ferry

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// A copyGuard decides what stays out of a folder that is copied from a session.
type copyGuard struct {
	target string
	rules  *secret.Rules
	// withheld has the full paths of the files for which the session has stand-ins, or nothing.
	withheld map[string]bool
}

func newCopyGuard(session *runs.Run, target string) copyGuard {
	real, err := filepath.EvalSymlinks(target)
	if err != nil {
		real = target
	}
	g := copyGuard{real, secret.New(nil, session.Wishes.Allow).Under(target, real), map[string]bool{}}
	for _, t := range session.Trees {
		for _, withheld := range slices.Concat(t.Base.Withheld, t.Pending.Withheld) {
			if !withheld.Past {
				g.withheld[filepath.Join(t.Base.Root, withheld.Path)] = true
			}
		}
	}
	return g
}

// objection is why the entry at name stays out, or "". link is its target, if it is a symlink.
func (g copyGuard) objection(name, link string) string {
	if landing.CheckPath(name) != nil {
		return "git would obey it"
	} else if strings.HasSuffix(name, "/") || g.rules.Allowed(name) {
		return ""
	}
	if full := filepath.Join(g.target, name); (g.withheld[full] || g.rules.Listed(name) && !secret.IsTemplate(name)) && state.Exists(full) {
		return "the file here may be a secret"
	}
	if why, protected := g.rules.Protected(name); protected || link == "" {
		return why
	}
	// A later copy would write through it. Past a name, which may be a link too, ".." could lead anywhere.
	down := link
	for strings.HasPrefix(down, "../") || strings.HasPrefix(down, "./") {
		_, down, _ = strings.Cut(down, "/")
	}
	leadsTo := path.Join(path.Dir(name), link)
	if path.IsAbs(link) || !filepath.IsLocal(leadsTo) || down != ".." && slices.Contains(strings.Split(down, "/"), "..") {
		return "a symlink that leads out of the folder"
	}
	if leadsTo != "." && g.objection(leadsTo, "") != "" {
		return "a symlink to a protected path"
	}
	return ""
}
