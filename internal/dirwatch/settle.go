package dirwatch

import (
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/tree"
)

// A Bell wakes the one who scans. Rings that nobody has heard yet count as one.
type Bell chan struct{}

// NewBell returns a Bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// AwaitQuiet lets the events of one save gather. It returns soon even if they never stop.
func (b Bell) AwaitQuiet() {
	const quiet, longest = 2 * time.Millisecond, 100 * time.Millisecond
	for began := time.Now(); time.Since(began) < longest; {
		select {
		case <-b:
		case <-time.After(quiet):
			return
		}
	}
}

const (
	// Retry is how soon to look again at a file that was being written.
	Retry = 100 * time.Millisecond
	// Gap is how long an editor may leave a name empty between moving the old file away and writing the new one.
	Gap = 40 * time.Millisecond
	// patience is how long a file that stays open must lie still to count as written.
	patience = time.Second
)

// DeletesFile reports whether any of changes does. Such changes are worth a second look after a Gap.
func DeletesFile(changes []tree.Change) bool {
	return slices.ContainsFunc(changes, func(c tree.Change) bool { return c.Old.Mode.IsBlob() && !c.New.Exists() })
}

// IsBeingWritten reports whether a scan may have seen a file half written.
func IsBeingWritten(dir *tree.Dir, file *tree.Item) bool {
	if file == nil || !file.Stat.GitMode().IsFile() || time.Since(time.Unix(0, file.Stat.Ctime)).Abs() > patience {
		return false
	}
	now, hasWriter, err := dir.Inspect(file.Path)
	return err == nil && (hasWriter || now != file.Stat)
}

// IsEditorFile reports whether path has the name of an editor's swap, lock or backup file, or of the temporary one of a save.
func IsEditorFile(path string) bool {
	if strings.HasSuffix(path, "/") {
		return false
	}
	name := tree.Base(path)
	has := func(prefix, suffix string) bool {
		return strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix)
	}
	return name == "4913" || has("", "~") || has(".", ".swp") || has(".", ".swo") || has(".", ".swx") || has(".", ".kate-swp") ||
		has(".#", "") || has("#", "#") || has(".goutputstream-", "") || has("", "___jb_tmp___") || has("", "___jb_old___")
}
