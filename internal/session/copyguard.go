package session

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/obeyed"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
)

// A copyGuard decides what stays out of a folder that is copied from a session.
type copyGuard struct {
	target string
	rules  *secret.Rules
	trees  []guardedTree
	// isObeyed takes a full path.
	isObeyed func(string) bool
}

// A guardedTree is what a session knows of one of its trees at home.
type guardedTree struct {
	root  string
	rules *secret.Rules
	// withheld covers the paths for which the session has stand-ins, masked copies, or nothing.
	withheld *ignore.Rules
	hooks    []string
}

func newCopyGuard(stateDir string, session *runs.Run, target string) copyGuard {
	resolved := paths.Resolve(filepath.Clean(target))
	g := copyGuard{target: resolved, rules: secret.New(nil, session.Wishes.Allow).Under(target, resolved)}
	g.isObeyed = obeyed.Check(stateDir, session.Agent.Relays)
	for _, t := range session.Trees {
		var withheld []string
		for _, file := range slices.Concat(t.Base.Withheld, t.Base.Masked, t.Pending.Withheld, t.Pending.Masked) {
			if !file.Past {
				withheld = append(withheld, ignore.Literal(file.Path))
			}
		}
		g.trees = append(g.trees, guardedTree{t.Base.Root, t.Origin.Rules(session.Wishes), ignore.Globs(withheld), t.Base.Hooks})
	}
	return g
}

// judge says whether the file at name may be a secret, and whether it is a hook.
func (g copyGuard) judge(name string) (private, hook bool) {
	private = g.rules.Listed(name) && !secret.IsTemplate(name)
	for _, t := range g.trees {
		if rest, inside := strings.CutPrefix(filepath.Join(g.target, name), t.root+"/"); inside {
			private = private || t.withheld.Covers(rest) || t.rules.Suspect(rest) && !secret.IsTemplate(rest)
			hook = hook || landing.IsHook(t.hooks, rest)
		}
	}
	return private, hook
}

// steersGit reports whether the file at name would give a folder both a HEAD and
// something that git obeys beside one, whichever of the two came first.
func (g copyGuard) steersGit(name string) bool {
	if landing.IsNamedHead(name) && landing.HasObeyedFile(filepath.Join(g.target, path.Dir(name))) {
		return true
	}
	return landing.IsObeyedBesideHead(name, func(folder string) bool { return landing.HasHead(filepath.Join(g.target, folder)) })
}

// objection is why the entry at name stays out, or "". link is its target, if it is a symlink.
func (g copyGuard) objection(name, link string) string {
	if landing.CheckPath(name) != nil {
		return "git would obey it"
	} else if strings.HasSuffix(name, "/") || g.rules.Allowed(name) {
		return ""
	}
	switch private, hook := g.judge(name); {
	case private && state.Exists(filepath.Join(g.target, name)):
		return "the file here may be a secret"
	case hook || g.steersGit(name) || g.isObeyed(filepath.Join(g.target, name)):
		return "git or ferry would run or obey it"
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

// checkTarget refuses a copy that a link would lead to a secret or a protected path, which the user has not named.
func (l Live) checkTarget(target string) error {
	for _, root := range l.roots() {
		linked := paths.LinkedWithin(root, target)
		if linked == "" || linked == "." {
			continue
		}
		if why := newCopyGuard(l.call.Home.Dir, l.run, root).objection(linked, ""); why != "" {
			const text = "%q leads by a symlink to %q (%s), and a command could have made that link; nothing was copied"
			return fault.New(fault.Refused, text, target, linked, why).WithHint("if that is what you mean, name it itself")
		}
	}
	return nil
}

// checkNotMasked refuses to replace a file whose secrets the sandbox has only as placeholders. A copy cannot be undone.
func (l Live) checkNotMasked(target string) error {
	resolved := paths.Resolve(filepath.Clean(target))
	for _, t := range l.run.Trees {
		isTarget := func(file runs.Withheld) bool { return !file.Past && filepath.Join(t.Base.Root, file.Path) == resolved }
		if slices.ContainsFunc(slices.Concat(t.Base.Masked, t.Pending.Masked), isTarget) && state.Exists(resolved) {
			const text = "%q has secrets that are only placeholders in %s, so a copy would destroy them; nothing was copied"
			return fault.New(fault.Refused, text, target, l.run.Title()).
				WithHint("copy it to another name, or let its edits land, which keeps your secrets")
		}
	}
	return nil
}
