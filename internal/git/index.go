package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/heap"
	"github.com/ferry/ferry/internal/object"
)

// Index is git's index at one moment.
type Index struct {
	Entries []object.IndexEntry
	// Written is when git wrote the index. An entry that is as recent as that may hide a change to its file.
	Written time.Time
	// Version changes whenever the content of the index does.
	Version string
}

// ReadIndex parses the index file itself, which is ten times as fast as asking git. It asks git only about an
// index that it cannot understand alone.
func (r *Repo) ReadIndex(ctx context.Context) (Index, error) {
	file, err := os.Open(filepath.Join(r.GitDir, "index"))
	if errors.Is(err, fs.ErrNotExist) {
		return Index{}, nil
	} else if err != nil {
		return Index{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Index{}, err
	}
	data, err := heap.ReadString(file, int(info.Size()))
	if err != nil {
		return Index{}, err
	}
	index := Index{Written: info.ModTime(), Version: fileVersion(info)}
	if index.Entries, err = object.ParseIndex(data, r.Hash); err != nil {
		index.Entries, err = r.listIndex(ctx)
	}
	return index, err
}

// IndexVersion is the Version that ReadIndex would give now.
func (r *Repo) IndexVersion() string {
	info, err := os.Stat(filepath.Join(r.GitDir, "index"))
	if err != nil {
		return ""
	}
	return fileVersion(info)
}

// fileVersion tells apart the contents of a file that is replaced by a rename, as the index is.
func fileVersion(info fs.FileInfo) string {
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}

// indexReader returns a Runner for commands that read the index. Git stores tree objects when it expands a sparse
// index. They go to a temporary folder, which release removes.
func (r *Repo) indexReader() (_ Runner, release func(), err error) {
	scratch, err := os.MkdirTemp(r.TempDir, "tmp_")
	reader := r.WithConfig("core.fsmonitor=false").
		WithEnv("GIT_OBJECT_DIRECTORY=" + scratch).
		WithObjects(filepath.Join(r.CommonDir, "objects"))
	return reader, func() { _ = os.RemoveAll(scratch) }, err
}

// listIndex reads records of "MODE ID STAGE\tPATH\0" and five lines of status.
func (r *Repo) listIndex(ctx context.Context) (entries []object.IndexEntry, err error) {
	reader, release, err := r.indexReader()
	if err != nil {
		return nil, err
	}
	defer release()
	rest, err := reader.Output(ctx, "", "ls-files", "-z", "--stage", "--debug")
	for err == nil && rest != "" {
		var record string
		record, rest, _ = strings.Cut(rest, "\x00")
		info, path, _ := strings.Cut(record, "\t")
		lines := strings.SplitN(rest, "\n", 6)
		if len(lines) != 6 {
			return nil, errors.New("git ls-files gave an answer that ferry cannot read")
		}
		rest = lines[5]
		e := object.IndexEntry{Path: path}
		s := new(object.IndexStat)
		var hex string
		var stage, flags uint32
		const format = "%o %s %d ctime: %d:%d mtime: %d:%d dev: %d ino: %d uid: %d gid: %d size: %d flags: %x"
		_, err = fmt.Sscanf(info+strings.Join(lines[:5], ""), format,
			&e.Mode, &hex, &stage, &s.CtimeSec, &s.CtimeNsec, &s.MtimeSec, &s.MtimeNsec, &s.Dev, &s.Ino, &s.UID, &s.GID, &s.Size, &flags)
		if err == nil {
			e.ID, err = object.ParseID(hex)
		}
		e.Stat = *s
		e.Flags = object.IndexFlagsOf(uint16(flags), uint16(flags>>16))
		entries = append(entries, e)
	}
	return entries, err
}

// TreeEntry is a file in a commit.
type TreeEntry struct {
	Path string
	Mode object.Mode
	ID   object.ID
	Size int64
}

// ListTree returns every entry of a commit, folders too, in git's order.
func (r Runner) ListTree(ctx context.Context, commit object.ID, sizes bool) ([]TreeEntry, error) {
	args := []string{"ls-tree", "-z", "-r", "-t", "--full-tree"}
	if sizes {
		args = append(args, "--long")
	}
	return r.listTree(ctx, append(args, commit.String()))
}

// ListPaths returns the files that a commit has at paths, and perhaps others.
func (r Runner) ListPaths(ctx context.Context, commit object.ID, paths []string) ([]TreeEntry, error) {
	const mostArguments = 200
	args := []string{"ls-tree", "-z", "-r", "--full-tree", commit.String()}
	if len(paths) <= mostArguments {
		args = append(append(args, "--"), paths...)
	}
	return r.WithEnv("GIT_LITERAL_PATHSPECS=1").listTree(ctx, args)
}

func (r Runner) listTree(ctx context.Context, args []string) (entries []TreeEntry, err error) {
	out, err := r.Output(ctx, "", args...)
	if err != nil {
		return nil, err
	}
	for _, record := range records(out) {
		info, path, _ := strings.Cut(record, "\t")
		fields := append(strings.Fields(info), "", "", "", "")
		e := TreeEntry{Path: path, Mode: parseMode(fields[0])}
		if fields[3] == "BAD" {
			return nil, fmt.Errorf("%q: %w", path, object.ErrMissing)
		}
		e.Size, _ = strconv.ParseInt(fields[3], 10, 64) // a folder has none
		if e.ID, err = object.ParseID(fields[2]); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func parseMode(octal string) object.Mode {
	mode, _ := strconv.ParseUint(octal, 8, 32)
	return object.Mode(mode)
}
