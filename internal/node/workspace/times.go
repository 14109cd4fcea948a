package workspace

import (
	"cmp"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// Build tools compare files' times, so two things must hold. A file that is newer than another at home must be so here, or
// make would remake what is up to date and pass over what is not. And a file whose content changes must be newer than all
// that commands have built from it, even if it is older at home.
//
// A workspace in which nothing was built simply gets home's times. In any other, the files that are written are renewed:
// they get the present time, a nanosecond apart in home's order. So are the files that must stay newer than those.

// timing is what a Tree knows of times while it is filled.
type timing struct {
	sent protocol.Times
	// atHome has, by path, home's times as far as they are known.
	atHome map[string]int64
	// exactUntil, unless it is 0, is the time up to which a file gets home's as it is written.
	exactUntil int64
	// written has the files whose time is that of their writing. The Tree's mu guards it.
	written map[string]bool
}

// timesAtHome returns the times that came with the tree's snapshot, by path.
func (t *Tree) timesAtHome() map[string]int64 {
	times := map[string]int64{}
	for position, at := range t.timing.sent.All(len(t.files)) {
		times[t.files[position].Path] = at
	}
	return times
}

// beginTimes comes before the first file is written.
func (t *Tree) beginTimes() {
	t.timing.atHome = t.timesAtHome()
	t.timing.written = map[string]bool{}
	if w := t.workspace; !w.IsReused() && !w.hasInheritedOutput && t.timing.sent.Since == 0 && t.timing.sent.Until != 0 {
		t.timing.exactUntil = time.Now().UnixNano()
	}
}

// timed returns what writes a file's content and then sets its time, if it can have home's.
func (t *Tree) timed(file pendingFile, content func(io.Writer) error) func(io.Writer) error {
	if !file.Mode.IsFile() {
		return content
	}
	if at := t.timing.atHome[file.item.Path]; at != 0 && at <= t.timing.exactUntil {
		return func(w io.Writer) error {
			if err := content(w); err != nil {
				return err
			}
			return setTime(t.dir, file.item.Path, at)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timing.written[file.item.Path] = true
	return content
}

// orderTimes comes when all files are written, and before git's index records their status.
func (t *Tree) orderTimes() error {
	defer func() { t.timing = timing{} }()
	last := t.lastTimes()
	t.keepTimes(last)
	renewed := t.timing.written
	for path, at := range t.timing.atHome {
		// One that a command has changed, and that has landed since, was built from as it is.
		if item := t.cache.Find(path); last.Until != 0 && at > last.Until && isFile(item) && item.Stat.Ctime <= last.Filled {
			renewed[path] = true
		}
	}
	if t.timing.exactUntil == 0 && len(renewed) > 0 {
		t.addFollowers(renewed)
	}
	if err := t.renew(slices.Collect(maps.Keys(renewed))); err != nil {
		return err
	}
	t.times.Filled = time.Now().UnixNano()
	return nil
}

func isFile(item *tree.Item) bool { return item != nil && item.Taken && item.Stat.GitMode().IsFile() }

// fewFollowers is how many files are renewed only to keep their order, where there is no build that this would spoil.
const fewFollowers = 1000

// addFollowers adds the files that must stay newer than one of renewed. Normally those have changed at home too. But a
// file that goes back to an older version is older than most, and to renew them all would have everything built again.
// That price is paid only where make or its like has a target among the files. Otherwise only those follow that a script
// is likely to compare: the ones that the user has worked on, or of a like name.
func (t *Tree) addFollowers(renewed map[string]bool) {
	for path := range renewed {
		if t.timing.atHome[path] <= t.timing.sent.Since {
			t.recallTimes()
			break
		}
	}
	oldest, stems := int64(math.MaxInt64), map[string]bool{}
	for path := range renewed {
		if at := t.timing.atHome[path]; at != 0 {
			oldest = min(oldest, at)
			stems[stem(path)] = true
		}
	}
	var newer []*tree.Item
	for path, at := range t.timing.atHome {
		if at < oldest || renewed[path] {
			continue
		}
		if item := t.cache.Find(path); isFile(item) {
			newer = append(newer, item)
		}
	}
	takesAll := len(newer) <= fewFollowers && !t.leftovers && !t.workspace.hasInheritedOutput
	var rest []*tree.Item
	for _, item := range newer {
		if takesAll || t.timing.atHome[item.Path] > item.Stat.Mtime || t.isEdited(item.Path) || stems[stem(item.Path)] {
			renewed[item.Path] = true
		} else {
			rest = append(rest, item)
		}
	}
	allFrom := t.oldestTarget(renewed, rest)
	for _, item := range rest {
		if t.timing.atHome[item.Path] >= allFrom {
			renewed[item.Path] = true
		}
	}
}

// oldestTarget returns the least time at home of those among renewed and newer that the tree's rules may remake. Once
// such a file is renewed, so must all newer ones be, or it would seem up to date where at home it is not.
func (t *Tree) oldestTarget(renewed map[string]bool, newer []*tree.Item) int64 {
	oldest := int64(math.MaxInt64)
	if len(newer) == 0 {
		return oldest
	}
	targets := readTargets(t.files, t.dir.ReadRules)
	consider := func(path string) {
		if at := t.timing.atHome[path]; at != 0 && at < oldest && targets.has(path) {
			oldest = at
		}
	}
	for path := range renewed {
		consider(path)
	}
	for _, item := range newer {
		consider(item.Path)
	}
	return oldest
}

// stem is a file's name without its extensions, which a generated file often shares with its source.
func stem(path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(tree.Base(path), "."), ".")
	return name
}

// isEdited reports whether git at home has a file as modified, staged or untracked.
func (t *Tree) isEdited(path string) bool {
	for _, repo := range slices.Backward(t.Repos) {
		if name, ok := strings.CutPrefix(path, repo.Path); ok {
			flags := repo.index.Find(name).Flags
			return flags&(protocol.IndexClean|protocol.IndexStaged) != protocol.IndexClean && t.files.Find(path).Flags&protocol.OneWay == 0
		}
	}
	return false
}

// renew gives files the present time, in home's order. Of those whose time at home is not known, the edited ones are the newer.
func (t *Tree) renew(paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	files := make([]datedFile, len(paths))
	for i, path := range paths {
		files[i] = datedFile{path, t.timing.atHome[path]}
		if files[i].atHome == 0 && !t.isEdited(path) {
			files[i].atHome = -1
		}
	}
	if err := dateInOrder(t.dir, files, t.timing.exactUntil); err != nil {
		return err
	}
	for _, path := range paths {
		if err := t.noteStatus(t.cache.Find(path)); err != nil {
			return err
		}
	}
	return nil
}

// noteStatus puts in the stat cache the status of a file whose time ferry has set.
func (t *Tree) noteStatus(item *tree.Item) error {
	var status unix.Stat_t
	if err := unix.Fstatat(t.dir.Fd(), item.Path, &status, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	item.Stat = tree.StatOf(&status)
	return nil
}

// A datedFile is a name in a folder, and the time that the file has at home.
type datedFile struct {
	name   string
	atHome int64
}

// dateInOrder gives the files the present time of their file system, or earliest if that is later, in the order of their times at home.
func dateInOrder(dir *tree.Dir, files []datedFile, earliest int64) error {
	if len(files) == 0 {
		return nil
	}
	var status unix.Stat_t
	if err := unix.UtimesNanoAt(dir.Fd(), files[0].name, nil, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if err := unix.Fstatat(dir.Fd(), files[0].name, &status, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	at := max(status.Mtim.Nano(), earliest)
	slices.SortFunc(files, func(a, b datedFile) int { return cmp.Compare(a.atHome, b.atHome) })
	for i, file := range files {
		if i > 0 && file.atHome > files[i-1].atHome {
			at++
		}
		if err := setTime(dir, file.name, at); err != nil {
			return err
		}
	}
	return nil
}

func setTime(dir *tree.Dir, name string, at int64) error {
	then := unix.NsecToTimespec(at)
	return unix.UtimesNanoAt(dir.Fd(), name, []unix.Timespec{then, then}, unix.AT_SYMLINK_NOFOLLOW)
}
