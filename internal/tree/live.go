package tree

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
)

// This file has what it takes to follow a tree that programs are writing to.

// Inspect returns the status of path, and whether a process is known to have that file open for writing.
func (d *Dir) Inspect(path string) (stat Stat, hasWriter bool, err error) {
	folder, err := d.Sub(Parent(path))
	if err != nil {
		return Stat{}, false, err
	}
	defer folder.Close()
	var st unix.Stat_t
	if err := lstatAt(folder.fd, Base(path), &st); err != nil {
		return Stat{}, false, err
	}
	// A network file system refuses a lease for other reasons too.
	if stat = StatOf(&st); stat.GitMode().IsFile() && grantsLeases(folder.fd) {
		open, known := openForWriting(folder.fd, Base(path))
		hasWriter = open && known
	}
	return stat, hasWriter, nil
}

// TooRecent reports whether a file's time is so close to the start of a scan that the file could change again and keep it.
func TooRecent(fileTime int64, scan time.Time) bool {
	// The kernel's clock for files lags by up to a tick; some file systems count in two seconds.
	margin := 20 * time.Millisecond
	if fileTime%int64(time.Second) == 0 {
		margin = 2 * time.Second
	}
	return fileTime >= scan.UnixNano()-int64(margin)
}

// Clone returns a copy of the item and of everything below it.
func (it *Item) Clone() *Item {
	clone := *it
	clone.cloneItems()
	return &clone
}

func (it *Item) cloneItems() {
	it.Items = slices.Clone(it.Items)
	for i := range it.Items {
		it.Items[i].cloneItems()
	}
}

// OtherKind returns the path of a folder with a file's name, or of a file with a folder's.
func OtherKind(path string) string {
	if name, isFolder := strings.CutSuffix(path, "/"); isFolder {
		return name
	}
	return path + "/"
}

// Fitting returns those of some sorted changes to m that leave it a real tree without the others. A
// folder goes only with all that it holds, and a new path needs its folder and a free name.
func (m Manifest) Fitting(changes []Change) (fitting []Change) {
	gone, added := map[string]bool{}, map[string]bool{}
	for _, c := range slices.Backward(changes) {
		stays := func(e Entry) bool { return e.Path != c.Path && !gone[e.Path] }
		gone[c.Path] = !c.New.Exists() && (c.Old.Mode != object.Folder || !slices.ContainsFunc(m.Under(c.Path), stays))
	}
	stands := func(path string) bool { return path == "" || added[path] || m.Find(path).Exists() && !gone[path] }
	for _, c := range changes {
		added[c.Path] = c.New.Exists() && (c.Old.Exists() || stands(Parent(c.Path)) && !stands(OtherKind(c.Path)))
		if gone[c.Path] || added[c.Path] {
			fitting = append(fitting, c)
		}
	}
	return fitting
}

// NewContent returns one change for each blob that changes bring, less those that have only moved.
func NewContent(changes []Change) (bringing []Change) {
	known := map[object.ID]bool{}
	for _, c := range changes {
		known[c.Old.ID] = true
	}
	for _, c := range changes {
		if c.New.Mode.IsBlob() && !known[c.New.ID] {
			known[c.New.ID] = true
			bringing = append(bringing, c)
		}
	}
	return bringing
}
