package landing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// maxLinkHops is more than any kernel follows. A longer chain leads nowhere.
const maxLinkHops = 64

// EscapingLinks returns the paths of the new symlinks that would point outside
// the checkout or into a .git: by an absolute target, by "..", or by way of
// other links, in the result or on disk. The links that it does not name are
// also safe once those that it names are left out.
func EscapingLinks(root string, changes []tree.Change, blobs Blobs) ([]string, error) {
	if !slices.ContainsFunc(changes, func(c tree.Change) bool { return c.New.Mode == object.Symlink }) {
		return nil, nil
	}
	top, err := openRoot(root)
	if err != nil {
		return nil, fmt.Errorf("cannot open the checkout: %w", err)
	}
	defer top.close()
	view := linkView{root: top, links: map[string]string{}, replaced: map[string]bool{}, onDisk: map[string]string{}}
	for _, change := range changes {
		if change.New.Mode == object.Symlink {
			if view.links[change.Path], err = readLinkBlob(context.Background(), blobs, change.New); err != nil {
				return nil, atPath(change.Path, err)
			}
		} else if change.Old.Mode == object.Symlink {
			view.replaced[change.Path] = true
		}
	}
	var escaping []string
	for {
		found, err := view.escaping()
		if err != nil || len(found) == 0 {
			slices.Sort(escaping)
			return escaping, err
		}
		// Leaving a link out uncovers what is on disk, so the rest are judged again.
		for _, path := range found {
			delete(view.links, path)
		}
		escaping = append(escaping, found...)
	}
}

// A linkView is the checkout's symlinks as they would be after a landing.
type linkView struct {
	root     folder
	links    map[string]string // the targets of the new links
	replaced map[string]bool   // links that the result takes away
	onDisk   map[string]string // remembered targets; "" for what is no link
}

// escaping judges each link both as a case-sensitive filesystem would read it
// and as one that folds names would.
func (v linkView) escaping() ([]string, error) {
	paths := slices.Sorted(maps.Keys(v.links))
	folded := make(map[string]string, len(paths))
	for _, path := range paths {
		folded[FoldName(path)] = v.links[path]
	}
	var found []string
	for _, path := range paths {
		for _, twins := range []map[string]string{nil, folded} {
			if escapes, err := v.escapes(path, twins); err != nil {
				return nil, atPath(path, err)
			} else if escapes {
				found = append(found, path)
				break
			}
		}
	}
	return found, nil
}

// escapes follows a link name by name, as the kernel does. A missing name
// counts as a folder, since one may be made there later.
func (v linkView) escapes(link string, twins map[string]string) (bool, error) {
	at, ahead := tree.Parent(link), []string{tree.Base(link)}
	for hops := 0; len(ahead) > 0 && hops <= maxLinkHops; {
		name := ahead[0]
		ahead = ahead[1:]
		switch {
		case name == "" || name == ".":
		case name == ".." && at == "" || tree.LeadsIntoGit(name):
			return true, nil
		case name == "..":
			at = tree.Parent(at)
		default:
			target, err := v.target(at+name, twins)
			if errors.Is(err, unix.EACCES) || strings.HasPrefix(target, "/") {
				return true, nil
			} else if err != nil {
				return false, err
			}
			if target == "" {
				at += name + "/"
			} else {
				ahead = append(strings.Split(target, "/"), ahead...)
				hops = hops + 1
			}
		}
	}
	return false, nil
}

// target returns what the link at path points to, or "" if there is none.
func (v linkView) target(path string, twins map[string]string) (string, error) {
	if target, ok := v.links[path]; ok {
		return target, nil
	}
	if len(twins) > 0 {
		if target, ok := twins[FoldName(path)]; ok {
			return target, nil
		}
	}
	if target, known := v.onDisk[path]; known || v.replaced[path] {
		return target, nil
	}
	var target []byte
	err := v.root.at(path, func(p place) (err error) {
		target, err = p.readLink()
		return err
	})
	if err != nil && !isGone(err) && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENAMETOOLONG) {
		return "", err
	}
	v.onDisk[path] = string(target)
	return string(target), nil
}
