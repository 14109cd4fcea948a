package source

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// lostCovers are the covers that landings have removed from one tree, by paths in it. See coverkeep.go.
type lostCovers struct {
	// ignored maps each path that used to be ignored to the run that changed the rules.
	ignored   map[string]string
	encrypted []string
	links     []symlink
}

// A symlink leads to a target in the same tree.
type symlink struct{ path, target string }

// loadCovers reads what KeepCovered has put on record for the tree.
func (t *builder) loadCovers(ctx context.Context) error {
	covers, err := t.home.Covers()
	covers = slices.DeleteFunc(covers, func(c runs.Cover) bool { return !strings.HasPrefix(c.Path, t.Root+"/") })
	if len(covers) == 0 {
		return err
	}
	if t.Repo == nil {
		covers = withoutTracked(ctx, covers, t.Root)
	}
	t.lost.ignored = map[string]string{}
	for _, cover := range covers {
		path, _ := paths.Below(t.Root, cover.Path)
		switch cover.Kind {
		case runs.Ignored:
			t.lost.ignored[path] = cover.Run
		case runs.Encrypted:
			t.lost.encrypted = append(t.lost.encrypted, path)
		case runs.Linked:
			if link, inTree := paths.Below(t.Root, cover.Link); inTree {
				t.lost.links = append(t.lost.links, symlink{link, path})
			}
		}
	}
	return nil
}

// withoutTracked removes the covers of ignored files that a repository around a plain folder tracks.
func withoutTracked(ctx context.Context, covers []runs.Cover, root string) []runs.Cover {
	listed, _ := git.At(root).Output(ctx, "", "ls-files", "-z") // with no repository, none is tracked
	var tracked []string
	for path := range strings.SplitSeq(listed, "\x00") {
		if path != "" {
			tracked = append(tracked, root+"/"+path)
		}
	}
	slices.Sort(tracked)
	return slices.DeleteFunc(splitAround(covers, tracked), func(c runs.Cover) bool {
		_, isTracked := slices.BinarySearch(tracked, c.Path)
		return c.Kind == runs.Ignored && isTracked
	})
}

// staysIgnored reports whether an untracked path was ignored until a landing changed the rules. If so, it tells
// the user.
func (s *scope) staysIgnored(path string) bool {
	t := s.t
	if len(t.lost.ignored) == 0 {
		return false
	}
	top := "" // rules from around a repository do not reach into it
	if len(s.repos) > 0 {
		top = s.repos[len(s.repos)-1].path
	}
	for covered := path; covered != top; covered = tree.Parent(covered) {
		run, ok := t.lost.ignored[covered]
		if !ok {
			continue
		}
		if t.Rules.Allowed(path) {
			return false
		}
		if !s.passing && !t.include.Covers(path) {
			remedy := "`git add` or --allow"
			if len(s.repos) == 0 {
				remedy = "--allow"
			}
			t.skip(path, fmt.Sprintf("ignored until run %s changed the rules; %s sends it", run, remedy))
		}
		return true
	}
	return false
}

// markDecrypted marks the files that had a git-crypt attribute until a landing removed it, as if they still had
// it.
func (t *builder) markDecrypted(context.Context) error {
	for _, path := range t.lost.encrypted {
		if f := t.findFile(path); f != nil {
			f.Mark = f.Mark&^markCleared | markConverted | markFiltered | markEncrypted
		}
	}
	return nil
}
