package landing

import (
	"errors"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// The trail says which files of a checkout have come from a sandbox since the user last vouched for them. It outlasts
// the runs. It is a file of entries "KIND BEFORE AFTER PATH\x00", where BEFORE and AFTER are ids, or empty for nothing.
const trailName = "trail"

// The kinds of entry.
const (
	wasLanded   = "landed"
	wasUndone   = "undone"
	wasBranched = "branched"
)

// A Trail is what has come from sandboxes, by path.
type Trail map[string]trace

type trace struct {
	// isLanded says that a landing has changed the path, which had the id own until then.
	isLanded bool
	own      string
	// onBranches has the ids that results have for the path on their branches, from which the user may merge them.
	onBranches map[string]bool
}

func idOf(version tree.Version) string {
	if !version.Mode.IsBlob() {
		return ""
	}
	return version.ID.String()
}

func trailEntry(kind, before, after, path string) string {
	return kind + " " + before + " " + after + " " + path + "\x00"
}

// ReadTrail takes the stateDir of [Lock].
func ReadTrail(stateDir string) (Trail, error) {
	content, err := os.ReadFile(filepath.Join(stateDir, trailName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	trail := Trail{}
	for entry := range strings.SplitSeq(string(content), "\x00") {
		if fields := strings.SplitN(entry, " ", 4); len(fields) == 4 {
			trail.add(fields[0], fields[1], fields[2], fields[3])
		}
	}
	return trail, nil
}

func (t Trail) add(kind, before, after, path string) {
	found := t[path]
	switch {
	case kind == wasBranched:
		if found.onBranches == nil {
			found.onBranches = map[string]bool{}
		}
		found.onBranches[after] = true
	case found.isLanded:
		found.isLanded = after != found.own
	case kind == wasLanded:
		found.isLanded = true
		found.own = before
	}
	t[path] = found
}

// SeenFrom returns what the trail of the checkout at root has in another folder, with paths that count from there.
func (t Trail) SeenFrom(root, folder string) Trail {
	seen := Trail{}
	for path, found := range t {
		if inFolder, ok := strings.CutPrefix(filepath.Join(root, path), folder+"/"); ok {
			seen[inFolder] = found
		}
	}
	return seen
}

// IsForeign reports whether the version that stands at path may have a sandbox's work in it.
func (t Trail) IsForeign(path string, version tree.Version) bool {
	found := t[path]
	return found.isLanded && found.own != idOf(version) || found.onBranches[idOf(version)]
}

// ClearTrail makes all that has come from sandboxes so far the user's own.
func ClearTrail(stateDir string) error {
	if err := os.Remove(filepath.Join(stateDir, trailName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// TrailBranch adds the changes of a result that is put on a branch.
func TrailBranch(stateDir string, changes []tree.Change) error {
	var entries strings.Builder
	for _, change := range changes {
		if idOf(change.Old) != idOf(change.New) {
			entries.WriteString(trailEntry(wasBranched, "", idOf(change.New), change.Path))
		}
	}
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	_, err := appendTrail(stateDir, entries.String())
	return err
}

// extendTrail adds the steps of a landing that is about to be committed.
func (c *Checkout) extendTrail(j *journal) error {
	kind := wasLanded
	if j.Undo {
		kind = wasUndone
	}
	var entries strings.Builder
	for i := range j.steps {
		s := &j.steps[i]
		if before, after := idOf(s.Before.Version), idOf(s.After.Version); before != after {
			entries.WriteString(trailEntry(kind, before, after, s.Path))
		}
	}
	size, err := appendTrail(c.stateDir, entries.String())
	// It is rewritten each time that its size has doubled.
	const small = 1 << 18
	if err == nil && size > small && bits.Len64(uint64(size)) > bits.Len64(uint64(size)-uint64(entries.Len())) {
		_ = compactTrail(c.stateDir) // the long one says the same
	}
	return err
}

// appendTrail returns the new size. It starts with the end of an entry, in case the last write was cut short.
func appendTrail(stateDir, entries string) (size int64, err error) {
	file, err := os.OpenFile(filepath.Join(stateDir, trailName), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	_, writeErr := file.WriteString("\x00" + entries)
	info, statErr := file.Stat()
	if err := errors.Join(writeErr, statErr, file.Close()); err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func compactTrail(stateDir string) error {
	trail, err := ReadTrail(stateDir)
	if err != nil {
		return err
	}
	var entries strings.Builder
	for path, found := range trail {
		if found.isLanded {
			entries.WriteString(trailEntry(wasLanded, found.own, "", path))
		}
		for id := range found.onBranches {
			entries.WriteString(trailEntry(wasBranched, "", id, path))
		}
	}
	name := filepath.Join(stateDir, trailName)
	file, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(entries.String())
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}

// IsForeignAt is IsForeign for what stands at path in the checkout at root.
func (t Trail) IsForeignAt(root, path string) bool {
	content, err := os.ReadFile(filepath.Join(root, path))
	if target, linkErr := os.Readlink(filepath.Join(root, path)); linkErr == nil {
		content, err = []byte(target), nil
	}
	if err != nil {
		return t.IsForeign(path, tree.Version{})
	}
	// The trail does not say which hash the repository uses.
	found := t[path]
	short, long := object.SHA1.Sum(object.Blob, content).String(), object.SHA256.Sum(object.Blob, content).String()
	return found.isLanded && found.own != short && found.own != long || found.onBranches[short] || found.onBranches[long]
}
