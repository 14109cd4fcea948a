package runs

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
)

// An Identity tells the checkout that a run came from apart from whatever lies at its path later.
type Identity struct {
	// Taken is zero if the identity is unknown.
	Taken time.Time
	// Folder is the checkout's top, and GitFolder its .git.
	Folder, GitFolder Inode
	// Ancestors are some of the commits that the one which was sent stands on.
	// A clone has one of them even if it lacks the newest.
	Ancestors []object.ID
}

// An Inode names a file whatever its path. File systems soon give a freed
// number to a new file, so it has the time of birth too, where that is kept.
type Inode struct {
	Number uint64
	Born   int64
}

// Likeness says how the folder at a tree's path relates to the one that was sent.
type Likeness int

const (
	// Same is the very checkout, or a clone of its repository.
	Same Likeness = iota
	// OtherFolder is a new folder, with no history that would tell whether it is a copy.
	OtherFolder
	// OtherRepository has none of the commits that were sent.
	OtherRepository
)

// identifyAll notes which checkout each of a new run's trees is. A run that goes on
// from another belongs to the checkouts of that one.
func (h *Home) identifyAll(r *Run) {
	earlier := h.run(r.From)
	if r.From != "" {
		_ = earlier.load() // if it has just been dropped, the checkouts are taken as they are now
	}
	for i := range r.Trees {
		t := &r.Trees[i]
		if i < len(earlier.Trees) && earlier.Trees[i].Base.Root == t.Base.Root {
			t.Identity = earlier.Trees[i].Identity
		} else {
			h.Identify(t)
		}
	}
}

// Identify makes the folder that lies at the tree's path now the tree's checkout.
func (h *Home) Identify(t *Tree) {
	t.Identity = Identity{Taken: time.Now(), Folder: inodeAt(t.Base.Root)}
	if repo := t.Base.Repo(""); repo != nil {
		t.Identity.GitFolder = inodeAt(filepath.Join(t.Base.Root, ".git"))
		t.Identity.Ancestors = h.ancestors(t.Base.Root, repo.Head.Commit)
	}
}

// ancestors returns head, the commits 1, 2, 4 and so on before it, and the oldest
// within reach. Git is asked only when head has moved.
func (h *Home) ancestors(root string, head object.ID) []object.ID {
	if head.IsZero() {
		return nil
	}
	memo := h.Checkout(root).Path("ancestors")
	if known, _ := state.Load[[]object.ID](memo); len(known) > 0 && known[0] == head {
		return known
	}
	listed, err := git.At(root).Output(context.Background(), "", "rev-list", "--first-parent", "--max-count=257", head.String(), "--")
	if err != nil {
		return []object.ID{head}
	}
	var sample []object.ID
	names := strings.Fields(listed)
	for distance, name := range names {
		powerOfTwo := distance&(distance-1) == 0
		if id, err := object.ParseID(name); err == nil && (powerOfTwo || distance == len(names)-1) {
			sample = append(sample, id)
		}
	}
	_ = state.Save(memo, &sample, state.Disposable) // only speed depends on it
	return sample
}

// Likeness compares the folder at the tree's path with the one that was sent.
// Where that still lies there, no process is started.
func (t *Tree) Likeness(ctx context.Context) (Likeness, error) {
	was, root := t.Identity, t.Base.Root
	if was.Taken.IsZero() {
		return Same, nil
	}
	gitFolder := filepath.Join(root, ".git")
	if len(was.Ancestors) > 0 && state.Exists(gitFolder) {
		if was.GitFolder.Born != 0 && inodeAt(gitFolder) == was.GitFolder {
			return Same, nil
		}
		return likenessByHistory(ctx, root, was.Ancestors)
	}
	if t.IsReplaced() {
		return OtherFolder, nil
	}
	return Same, nil
}

// IsReplaced reports whether the very folder that was sent is no longer at the tree's path. A new clone there does not count as it.
func (t *Tree) IsReplaced() bool {
	was, now := t.Identity, inodeAt(t.Base.Root)
	if was.Taken.IsZero() || now == was.Folder {
		return false
	}
	// An overlay gives a folder a new time of birth when it is first written to.
	return now.Number != was.Folder.Number || !holdsOlderThan(t.Base.Root, was.Taken)
}

func likenessByHistory(ctx context.Context, root string, commits []object.ID) (Likeness, error) {
	var names []string
	for _, id := range commits {
		names = append(names, id.String())
	}
	found, err := git.At(root).Describe(ctx, names)
	if slices.ContainsFunc(found, func(d git.Description) bool { return d.Kind == object.Commit }) {
		return Same, nil
	}
	return OtherRepository, err
}

// holdsOlderThan reports whether something has lain in folder, unchanged, since before a time.
func holdsOlderThan(folder string, moment time.Time) bool {
	// A file's clock may lag the system's by a tick.
	moment = moment.Add(-time.Second)
	entries, _ := os.ReadDir(folder)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		var status unix.Stat_t
		err := unix.Lstat(filepath.Join(folder, entry.Name()), &status)
		return err == nil && time.Unix(status.Ctim.Unix()).Before(moment)
	})
}
