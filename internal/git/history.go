package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/object"
)

// Commit is a commit and its parents.
type Commit struct {
	ID      object.ID
	Parents []object.ID
}

// Commits runs rev-list on revisions, which are given one to a line.
func (r Runner) Commits(ctx context.Context, revisions string, options ...string) (commits []Commit, err error) {
	if revisions == "" {
		return nil, nil
	}
	out, err := r.Output(ctx, revisions, append([]string{"rev-list", "--parents", "--ignore-missing"}, append(options, "--stdin")...)...)
	for line := range strings.Lines(out) {
		ids, err := parseIDs(strings.TrimPrefix(line, "-"))
		if err != nil || len(ids) == 0 {
			return nil, fmt.Errorf("git rev-list printed %q", line)
		}
		commits = append(commits, Commit{ids[0], ids[1:]})
	}
	return commits, err
}

// Shallow returns a Runner for which the commits in boundary have no parents.
// It writes a file in tempDir, which release removes.
func (r Runner) Shallow(boundary []object.ID, tempDir string) (shallow Runner, release func(), err error) {
	if len(boundary) == 0 {
		return r, func() {}, nil
	}
	file, err := os.CreateTemp(tempDir, "tmp_")
	if err != nil {
		return r, nil, err
	}
	release = func() { _ = os.Remove(file.Name()) }
	_, err = file.WriteString(Lines("", boundary))
	if err := errors.Join(err, file.Close()); err != nil {
		release()
		return r, nil, err
	}
	return r.WithEnv("GIT_SHALLOW_FILE=" + file.Name()), release, nil
}

// StoreSize returns the bytes that the repository's objects take on disk.
func (r Runner) StoreSize(ctx context.Context) (bytes int64, err error) {
	out, err := r.Output(ctx, "", "count-objects", "-v")
	for line := range strings.Lines(out) {
		var kibibytes int64
		if name, value, _ := strings.Cut(line, ": "); name == "size" || name == "size-pack" {
			_, _ = fmt.Sscan(value, &kibibytes)
		}
		bytes += kibibytes << 10
	}
	return bytes, err
}

// Difference is one path that differs between two trees.
type Difference struct {
	// Commit is set when the new tree is a commit's.
	Commit           object.ID
	Path             string
	OldMode, NewMode object.Mode
	Old, New         object.ID
	// Merged has what the other parents of a merge have at Path. Only Novel sets it.
	Merged []object.ID
}

// differences runs a diff command and visits its raw output as it comes.
func (r Runner) differences(ctx context.Context, stdin string, visit func(Difference), verb string, args ...string) error {
	options := []string{verb, "-z", "--raw", "--no-abbrev", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", "-O" + os.DevNull}
	args = append(options, args...)
	return r.scan(ctx, stdin, args, func(out *bufio.Reader) error {
		var commit object.ID
		for {
			record, err := out.ReadString(0)
			if err != nil {
				return nil //nolint:nilerr // the output has ended; git's exit status shows whether it ended early
			}
			// A record is a commit's id, or ":MODE MODE ID ID STATUS" with a path to follow.
			// Each further parent of a merge adds a mode and an id before the new ones.
			fields := strings.Fields(strings.Trim(record, ":\x00"))
			if record[0] != ':' || len(fields) < 5 {
				if commit, err = object.ParseID(strings.Trim(record, "\x00\n")); err != nil {
					return err
				}
				continue
			}
			path, _ := out.ReadString(0)
			visit(parseDifference(commit, strings.TrimSuffix(path, "\x00"), fields))
		}
	})
}

func parseDifference(commit object.ID, path string, fields []string) Difference {
	sides := len(fields) / 2
	modes, ids := fields[:sides], fields[sides:2*sides]
	d := Difference{Commit: commit, Path: path, OldMode: parseMode(modes[0]), NewMode: parseMode(modes[sides-1])}
	d.Old, _ = object.ParseID(ids[0])
	d.New, _ = object.ParseID(ids[sides-1])
	for i := 1; i < sides-1; i++ {
		if id, err := object.ParseID(ids[i]); err == nil && parseMode(modes[i]).IsFile() {
			d.Merged = append(d.Merged, id)
		}
	}
	return d
}

// scan runs git, and calls read to consume its output while it runs. An error of read takes precedence over git's.
func (r Runner) scan(ctx context.Context, stdin string, args []string, read func(*bufio.Reader) error) error {
	// Git writes straight to a pipe of the system's, so that nothing is copied or handed over on the way.
	pipeOut, pipeIn, err := os.Pipe()
	if err != nil {
		return err
	}
	widen(pipeOut)
	var group errgroup.Group
	group.Go(func() error {
		err := read(bufio.NewReaderSize(pipeOut, 64<<10))
		_ = pipeOut.Close()
		return err
	})
	err = r.withLessMemory().Stream(ctx, strings.NewReader(stdin), pipeIn, args...)
	_ = pipeIn.Close()
	if readErr := group.Wait(); readErr != nil {
		return readErr
	}
	return err
}

// Introduced visits what each commit changes against its first parent. If commits includes all their ancestors,
// that covers every blob under every name that it ever had.
func (r Runner) Introduced(ctx context.Context, commits []object.ID, visit func(Difference)) error {
	if len(commits) == 0 {
		return nil
	}
	return r.differences(ctx, Lines("", commits), visit, "diff-tree", "--stdin", "-r", "--root", "--diff-merges=first-parent")
}

// Novel is Introduced without what a merge takes unchanged from any of its parents.
func (r Runner) Novel(ctx context.Context, commits []object.ID, visit func(Difference)) error {
	if len(commits) == 0 {
		return nil
	}
	return r.differences(ctx, Lines("", commits), visit, "diff-tree", "--stdin", "-r", "--root", "-c")
}

// Between visits what differs between two commits.
func (r Runner) Between(ctx context.Context, from, to object.ID, visit func(Difference)) error {
	return r.differences(ctx, "", visit, "diff-tree", "-r", from.String(), to.String())
}

// Staged visits what differs between commit and the index.
func (r *Repo) Staged(ctx context.Context, commit object.ID, visit func(Difference)) error {
	reader, release, err := r.indexReader()
	if err != nil {
		return err
	}
	defer release()
	return reader.differences(ctx, "", visit, "diff-index", "--cached", commit.String())
}

// Reachable lists the objects that can be reached from revisions. It leaves out missing objects and those that
// skip accepts.
func (r Runner) Reachable(ctx context.Context, revisions string, skip func(object.ID) bool) (list []object.ID, err error) {
	args := []string{"rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing", "--stdin"}
	err = r.scan(ctx, revisions, args, func(ids *bufio.Reader) error {
		for {
			line, err := ids.ReadString('\n')
			if err != nil {
				return nil //nolint:nilerr // as in differences
			}
			if id, err := object.ParseID(line[:len(line)-1]); err != nil {
				return err
			} else if !skip(id) {
				list = append(list, id)
			}
		}
	})
	return list, err
}

// Pack writes a pack of exactly the objects in list. The pack is self-contained, and holds no extra objects as
// bases of deltas.
func (r Runner) Pack(ctx context.Context, hash object.Hash, list []object.ID, out io.Writer) error {
	byGit := func(ids []object.ID, out io.Writer) error {
		// Git neither searches for new deltas nor compresses loose objects, since the connection compresses
		// faster.
		return r.withLessMemory().Stream(ctx, strings.NewReader(Lines("", ids)), out,
			"pack-objects", "--stdout", "-q", "--window=0", "--compression=0", "--delta-base-offset")
	}
	// Entries are copied directly only from the usual layout. Git packs any other.
	root, err := os.OpenRoot(filepath.Join(r.dir, ".git/objects"))
	if err != nil {
		return byGit(list, out)
	}
	packs := object.OpenForeign(root, hash, "")
	defer packs.Close()
	return packs.Repack(out, list, byGit)
}
