package workspace

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// checkHidden refuses writes that would replace, or fail on, what the session
// ignores. No capture has that, so home could not plan around it.
func (u *Update) checkHidden() error {
	if len(u.writes) == 0 {
		return nil
	}
	seen, removed := u.tree.files.Apply(u.tree.captured), map[string]bool{}
	for _, e := range u.writes {
		removed[e.Path] = !e.Exists()
	}
	var blocked []string
	for _, e := range u.writes {
		var st unix.Stat_t
		stat := func(parent int, name string) error { return unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) }
		if !e.Exists() || u.at(e.Path, stat) != nil {
			continue
		}
		var free bool
		switch name := strings.TrimSuffix(e.Path, "/"); {
		case st.Mode&unix.S_IFMT == unix.S_IFDIR:
			free = e.Mode == object.Folder || u.empties(name+"/", removed)
		case e.Mode == object.Folder:
			free = removed[name]
		default:
			free = seen.Find(name).Exists() || e.Flags&protocol.OneWay != 0 || u.holds(e)
		}
		if !free {
			blocked = append(blocked, e.Path)
		}
	}
	if len(blocked) == 0 {
		return nil
	}
	const named = 5
	list := fmt.Sprintf("%.200q", blocked[:min(len(blocked), named)])
	list = list[1 : len(list)-1]
	if len(blocked) > named {
		list += fmt.Sprintf(" (and %d more)", len(blocked)-named)
	}
	const text = "nothing was pushed, and both sides are as they were: " +
		"in %s, ignored files or folders of the session's are in the way of %s"
	return fault.New(fault.Held, text, u.tree.Name, list).
		WithHint("move or delete them with `ferry session exec`, then push again")
}

// empties reports whether the writes remove a folder with all that is in it.
func (u *Update) empties(folder string, removed map[string]bool) bool {
	dir, err := u.tree.dir.Sub(folder)
	if err != nil {
		return false
	}
	file := os.NewFile(uintptr(dir.Fd()), folder)
	defer file.Close()
	names, err := file.Readdirnames(0)
	return err == nil && removed[folder] && !slices.ContainsFunc(names, func(name string) bool {
		return !removed[folder+name] && !u.empties(folder+name+"/", removed)
	})
}

// holds reports whether the session has e's very bytes at its path.
func (u *Update) holds(e tree.Entry) bool {
	content, err := u.tree.dir.Open(e.Path)
	if err != nil {
		return false
	}
	defer content.Close()
	id, err := content.Sum(u.tree.store.Hash)
	return err == nil && id == e.ID
}
