package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// A stray is work of the command's that no checkout can take.
type stray struct {
	// path is what the user is told, and why says why it is not among the changes.
	path, why string
	// name is its path below top, a folder that no command can replace.
	top, name string
	// isCheckout says that it is a whole copy of a tree, which is too much to bring home unasked.
	isCheckout bool
}

// strayAt returns the stray at a path of the tree.
func (c *capture) strayAt(path, why string) stray {
	return stray{path: path, why: why, top: c.above(), name: c.Name + "/" + strings.TrimSuffix(path, "/")}
}

// keep names a stray, and sees to it that it lasts as long as the run does.
func (c *capture) keep(s stray) {
	k, place := c.options.Salvage, filepath.Join(s.top, s.name)
	k.named = append(k.named, place)
	if k.Archive == "" {
		c.notes.add(s.path, s.why+"; it stays in the session, and is kept when that ends")
		return
	}
	if (!s.isCheckout || k.Transient) && c.archive(s) == nil {
		c.kept.add(s.path, s.why)
		return
	}
	c.notes.add(s.path, s.why+"; it is on the node at "+place)
	c.incomplete = true
}

func (c *capture) archive(s stray) error {
	root, err := os.OpenRoot(s.top)
	if err != nil {
		return err
	}
	defer root.Close()
	return c.options.Salvage.add(root, s.name)
}

// keepStrays keeps each .git that the command made in folder or below it, and each tool's folder that it hid.
func (c *capture) keepStrays(folder *tree.Item) {
	for i := range folder.Items {
		item := &folder.Items[i]
		switch {
		case item.Note&noteHiddenTool != 0:
			c.keepToolFolder(item)
		case item.Taken:
			c.keepStrays(item)
		case item.Note&noteRepository == 0:
		case !item.IsFolder() && strings.HasPrefix(string(c.dir.ReadRules(item.Path)), "gitdir:"):
			c.notes.add(item.Path, "of a worktree or submodule that the command added, only the files land")
		default:
			c.keep(c.strayAt(item.Path, "of a repository that the command made, only the files land"))
		}
	}
}

// keepToolFolder keeps a folder such as node_modules as one stray, since its files would crowd out all else.
func (c *capture) keepToolFolder(folder *tree.Item) {
	const why = "a tool's folder, ignored by a rule that the command added"
	if c.options.Salvage.Archive == "" {
		c.notes.add(folder.Path, why) // once this pull has landed, the rule is the user's
		return
	}
	c.keep(c.strayAt(folder.Path, why))
}

// withoutGitNames keeps, and takes out of changes, each file whose path no landing would write.
func (c *capture) withoutGitNames(changes []tree.Change) []tree.Change {
	return slices.DeleteFunc(changes, func(change tree.Change) bool {
		if !change.New.Exists() || !tree.LeadsIntoGit(change.Path) {
			return false
		}
		if change.New.Mode.IsBlob() {
			c.keep(c.strayAt(change.Path, "it could lead into a .git"))
		}
		return true
	})
}

// KeepBeside keeps what the command has written in the workspace's root, outside
// every tree, and names it in first, the capture of the first tree. It must come
// after the captures of all trees. Where there is none, first is only for the names.
func (w *Workspace) KeepBeside(salvage *Salvage, first *Captured) {
	root, err := os.OpenRoot(w.Root())
	if err != nil {
		return // the captures have named that
	}
	defer root.Close()
	c := capture{options: CaptureOptions{Salvage: salvage}}
	var trees []string
	for _, t := range w.Trees {
		if t.Dest == "" {
			trees = append(trees, t.Name)
		}
	}
	up, why := protocol.WorkspaceDir+"/", "the run has no checkout to land it in"
	if len(w.Trees) > 0 {
		up = strings.Repeat("../", 1+len(wayTo(w.Trees[0].Name)))
		why = "it lies beside the checkout, in " + protocol.WorkspaceDir
	}
	for _, name := range w.besideTrees(trees, "") {
		place := filepath.Join(w.Root(), name)
		named := slices.ContainsFunc(salvage.named, func(other string) bool {
			return paths.Holds(other, place) || paths.Holds(place, other) && !salvage.Transient
		})
		if !named && !isToolFolderIn(root, name) && holdsBytes(root, name) {
			c.keep(stray{path: up + name, why: why, top: w.Root(), name: name})
		}
	}
	first.Notes = append(first.Notes, c.notes.sorted()...)
	first.Kept = append(first.Kept, c.kept.sorted()...)
	first.Incomplete = first.Incomplete || c.incomplete
}

func isToolFolderIn(root *os.Root, name string) bool {
	return isToolName(name+"/") || slices.ContainsFunc(toolMarks, func(mark string) bool {
		_, err := root.Lstat(name + "/" + mark)
		return err == nil
	})
}

// holdsBytes is false for mount points, which are empty files and folders. What cannot be read may hold some.
func holdsBytes(root *os.Root, name string) bool {
	found := errors.New("found")
	return walk(root, name, func(_ string, info fs.FileInfo) error {
		if !info.IsDir() && info.Size() > 0 {
			return found
		}
		return nil
	}) != nil
}
