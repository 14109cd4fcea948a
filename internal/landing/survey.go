package landing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"

	"github.com/ferry/ferry/internal/landing/plan"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// A survey is what stands under the names of some changes and of their
// ancestors. Nothing else in the checkout is looked at.
type survey struct {
	root   folder
	sites  map[string]*site // by name; "" is the root
	levels [][]*site        // by depth
}

// A site is one name of a survey.
type site struct {
	name     string
	parent   *site
	children []*site
	hash     object.Hash
	// read says that a file here is compared or replaced; needsFile that a
	// folder here has to give way; and removal that it is asked to go.
	read, needsFile, removal bool

	state
	found  plan.Found
	volume volume
}

// A volume is the reach of a rename.
type volume struct{ device, mount uint64 }

func (c *Checkout) survey(ctx context.Context, changes []tree.Change) (*survey, error) {
	self := place{c.root, "."}
	st, err := self.stat()
	if err != nil {
		return nil, err
	}
	top := &site{state: stateOf(&st), volume: volume{deviceOf(&st), mountOf(self)}}
	s := &survey{root: c.root, sites: map[string]*site{"": top}, levels: [][]*site{{top}}}
	for _, change := range changes {
		at := s.add(plan.Name(change.Path))
		at.read = true
		for _, v := range []tree.Version{change.Old, change.New} {
			if v.Mode.IsBlob() {
				at.hash = v.ID.Hash()
			}
		}
		at.needsFile = at.needsFile || change.New.Mode.IsBlob()
		at.removal = at.removal || isFolderPath(change.Path) && !change.New.Exists()
	}
	for _, level := range s.levels {
		err := tree.InParallel(ctx, c.workers, len(level), func(i int) error { return s.visitChildren(ctx, level[i], c.workers) })
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *survey) add(name string) *site {
	if known := s.sites[name]; known != nil {
		return known
	}
	at := &site{name: name, parent: s.add(plan.Name(tree.Parent(name))), hash: object.SHA1}
	at.parent.children = append(at.parent.children, at)
	depth := strings.Count(name, "/") + 1
	if depth == len(s.levels) {
		s.levels = append(s.levels, nil)
	}
	s.sites[name] = at
	s.levels[depth] = append(s.levels[depth], at)
	return at
}

// visitChildren fills in the sites that lie directly in parent.
func (s *survey) visitChildren(ctx context.Context, parent *site, workers int) error {
	if len(parent.children) == 0 {
		return nil
	}
	defer s.markAliases(parent)
	dir := noFolder
	if parent.Mode == object.Folder && parent.found.Obstacle == "" {
		var err error
		if dir, err = s.root.descend(parent.name); err == nil {
			defer dir.close()
		} else if err := parent.block(err); err != nil {
			return err
		}
	}
	if dir == noFolder {
		for _, child := range parent.children {
			if !parent.special {
				child.found.Obstacle = parent.found.Obstacle
			}
		}
		return nil
	}
	git, gitErr := place{dir, ".git"}.stat()
	spell := speller{in: dir}
	for _, child := range parent.children {
		child.needsFile = child.needsFile || parent.needsFile
		p := place{dir, tree.Base(child.name)}
		st, err := p.stat()
		switch {
		case isGone(err):
			err = nil
		case err != nil:
		case gitErr == nil && st.Ino == git.Ino && st.Dev == git.Dev:
			child.found.Obstacle = fmt.Sprintf("%q is another name for .git here", child.name)
		default:
			err = s.identify(child, p, &st, &spell)
		}
		if err := child.block(err); err != nil {
			return err
		}
	}
	return tree.InParallel(ctx, workers, len(parent.children), func(i int) error {
		child := parent.children[i]
		return child.block(child.readContent(ctx, place{dir, tree.Base(child.name)}))
	})
}

func (s *survey) identify(at *site, p place, st *unix.Stat_t, spell *speller) error {
	spelling, err := spell.spelling(p.name)
	if err != nil {
		return err
	}
	// Macs and git each recompose names, so that alone does not make another file.
	twin := tree.Parent(at.name) + spelling
	if spelling != p.name && (s.sites[twin] != nil || norm.NFC.String(spelling) != norm.NFC.String(p.name)) {
		at.found.Twin = twin
		return nil
	}
	at.state = stateOf(st)
	if at.special {
		at.found.Obstacle = fmt.Sprintf("%q is a FIFO, a socket or a device here", at.name)
	} else if at.Mode == object.Folder {
		at.volume = volume{deviceOf(st), mountOf(p)}
	}
	return nil
}

func (at *site) readContent(ctx context.Context, p place) (err error) {
	switch {
	case at.Mode.IsBlob() && at.read:
		if at.state, err = look(ctx, p, at.hash); err == nil && !at.Mode.IsBlob() {
			err = errChanged
		}
	case at.Mode == object.Folder && (at.removal || at.needsFile):
		at.found.Children, err = p.in.listAt(p.name)
		at.found.Listed = err == nil && at.volume == at.parent.volume
	}
	return err
}

// block turns an error that is about this name, not about the disk, into an obstacle.
func (at *site) block(err error) error {
	switch {
	case errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM):
		at.found.Obstacle = fmt.Sprintf("%q cannot be read here", at.name)
	case errors.Is(err, unix.ENAMETOOLONG) || errors.Is(err, unix.EILSEQ):
		at.found.Obstacle = "this filesystem cannot hold such a name"
	case isGone(err):
		return atPath(at.name, errChanged)
	default:
		return atPath(at.name, err)
	}
	return nil
}

// markAliases finds the free names in parent that would collide once created.
func (s *survey) markAliases(parent *site) {
	groups := map[string][]*site{}
	for _, child := range parent.children {
		if !child.Exists() {
			key := FoldName(tree.Base(child.name))
			groups[key] = append(groups[key], child)
		}
	}
	maps.DeleteFunc(groups, func(_ string, group []*site) bool { return len(group) < 2 })
	folds := len(groups) > 0 && foldsCase(s.root, parent.name)
	for key, group := range groups {
		for _, child := range group {
			if folds {
				child.found.Alias = tree.Parent(child.name) + key
			} else if alwaysFoldsUnicode {
				child.found.Alias = norm.NFD.String(child.name)
			}
		}
	}
}

func (s *survey) disk() plan.Disk {
	disk := make(plan.Disk, len(s.sites))
	for name, at := range s.sites {
		found := at.found
		found.Version = at.Version
		disk[name] = found
	}
	return disk
}

// host returns the nearest existing folder above path.
func (s *survey) host(path string) *site {
	at := s.sites[plan.Name(path)].parent
	for at.Mode != object.Folder {
		at = at.parent
	}
	return at
}

// volumeTop returns the path of the highest folder from which a rename reaches path.
func (s *survey) volumeTop(path string) string {
	at := s.host(path)
	for at.parent != nil && at.parent.volume == at.volume {
		at = at.parent
	}
	if at.parent == nil {
		return ""
	}
	return at.name + "/"
}
