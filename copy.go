package ferry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/parcel"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// maxReadFile bounds what a sandbox can make its caller hold in memory.
const maxReadFile = 256 << 20

// ReadFile returns a file of the session's, of up to 256 MiB. Paths inside are
// absolute, count from the Workdir, or start with "~/". The error for one that
// does not exist wraps [fs.ErrNotExist].
func (s *Session) ReadFile(ctx context.Context, name string) ([]byte, error) {
	var content bytes.Buffer
	err := s.fetch(ctx, name, maxReadFile, func(in io.Reader) error { return parcel.ReadFile(in, &content) })
	if err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// Download is ReadFile for a file of any size.
func (s *Session) Download(ctx context.Context, name string, to io.Writer) error {
	return s.fetch(ctx, name, 0, func(in io.Reader) error { return parcel.ReadFile(in, to) })
}

// WriteFile writes a file in the session, whole or not at all, with any folders above it.
func (s *Session) WriteFile(ctx context.Context, name string, content []byte) error {
	return s.Upload(ctx, name, bytes.NewReader(content))
}

// Upload is WriteFile from a reader.
func (s *Session) Upload(ctx context.Context, name string, from io.Reader) error {
	if name != "" && (strings.HasSuffix(name, "/") || copyName(name) == ".") {
		return publicError(fault.New(fault.Usage, "%q names a folder, and these bytes have no name of their own; nothing was copied", name).WithHint("give the file's whole path"))
	}
	return s.deliver(ctx, "", name, func(w *parcel.Writer) error { return w.Add("", object.File, from) })
}

// CopyIn copies a file or folder into the session, as cp -r does. The session's
// secret rules apply to what is in a folder, and its .git stays here.
func (s *Session) CopyIn(ctx context.Context, local, dest string) error {
	_, err := onSession(ctx, s, func(k *call, run *runs.Run) (none struct{}, err error) {
		full, name := k.absolute(local), copyName(local)
		for _, root := range rootsOf(run) {
			if err := refuseLink("cp", root, full); err != nil {
				return none, err
			}
		}
		file, err := os.Open(full)
		if err != nil {
			return none, fault.New(fault.Usage, "nothing was copied: %w", err).WithHint("name a file or folder that you can read")
		}
		defer file.Close()
		mode := object.File
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return none, s.copyFolderIn(ctx, k, run, local, dest)
		} else if err == nil && info.Mode()&0o100 != 0 {
			mode = object.Executable
		}
		return none, s.deliver(ctx, name, dest, func(w *parcel.Writer) error { return w.Add("", mode, file) })
	})
	return err
}

// rootsOf lists the folders here in which a session's commands, or earlier ones, may have made links.
func rootsOf(session *runs.Run) []string {
	roots := []string{session.Dir}
	for _, t := range session.Trees {
		roots = append(roots, t.Base.Root)
	}
	return slices.Compact(roots)
}

// refuseLink refuses a path that leads by a symlink to another place in the checkout at root.
func refuseLink(flag, root, full string) error {
	if target := linkedWithin(root, full); target != "" {
		return fault.New(fault.Refused, "%s: %q leads by a symlink to %q, and an earlier command could have made that link; nothing was sent", flag, full, target).
			WithHint("if that is what you mean, name it itself")
	}
	return nil
}

// copyName is what a copy of source is called in a folder. As for cp, "dir/." is the folder's content.
func copyName(source string) string {
	if name := path.Base(source); name != ".." && name != "/" && name != "~" {
		return name
	}
	return "."
}

func (s *Session) copyFolderIn(ctx context.Context, k *call, run *runs.Run, local, dest string) error {
	p, err := k.findPart(ctx, "cp", local)
	if err = cmp.Or(err, k.checkRules(ctx, run)); err != nil {
		return err
	}
	wishes := run.Wishes
	if err := p.heed(ctx, wishes, run.Dir); err != nil {
		return err
	}
	wishes.Include, wishes.History, p.origin.Subfolder = []string{"*"}, config.HistoryNone, false
	snapshot, release, err := k.take(ctx, p, wishes, "")
	if err != nil {
		return err
	}
	defer release()
	for _, withheld := range snapshot.Withheld {
		if !withheld.Past {
			k.notice("withheld %s (%s); name it by itself to copy it", filepath.Join(local, withheld.Path), withheld.Rule)
		}
	}
	// deliver does not wait for a pack that it has cut off, and the snapshot must outlast that.
	packed := make(chan struct{})
	defer func() { <-packed }()
	return s.deliver(ctx, copyName(local), dest, func(w *parcel.Writer) error {
		defer close(packed)
		return packSnapshot(w, snapshot)
	})
}

func packSnapshot(w *parcel.Writer, snapshot *source.Snapshot) error {
	err := w.Add("", object.Folder, nil)
	for _, e := range snapshot.Manifest {
		var content *object.Reader
		if err == nil && e.Mode.IsBlob() {
			content, err = snapshot.Open(e.ID)
		}
		if err != nil {
			return err
		}
		if err = w.Add(e.Path, e.Mode, content); content != nil {
			_ = content.Close()
		}
	}
	return err
}

// CopyOut copies a file or folder out of the session, as cp -r does. It
// overwrites what is here, with no undo; Pull merges. Of a folder, it leaves out
// any .git, the files that a landing protects, symlinks that lead to those or out
// of the folder, and what would replace a secret.
func (s *Session) CopyOut(ctx context.Context, source, local string) error {
	_, err := onSession(ctx, s, func(k *call, run *runs.Run) (struct{}, error) {
		target := k.absolute(local)
		if strings.HasSuffix(local, "/") {
			target += "/"
		}
		target = parcel.Target(target, copyName(source))
		if err := checkTarget(run, target); err != nil {
			return struct{}{}, err
		}
		guard := newCopyGuard(run, target)
		skip := func(path, link string) bool {
			why := guard.objection(path, link)
			if why != "" {
				k.notice("left out %s (%s); name a file by itself to copy it", path, why)
			}
			return why != ""
		}
		return struct{}{}, s.fetch(ctx, source, result.Limit(run.Wishes.MaxSize), func(in io.Reader) error { return parcel.Unpack(in, target, skip) })
	})
	return err
}

// fetch has unpack read the parcel of a path in the session, of up to limit bytes if that is positive.
func (s *Session) fetch(ctx context.Context, name string, limit int64, unpack func(io.Reader) error) error {
	reader, writer := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		bounded := &io.LimitedReader{R: reader, N: cmp.Or(limit, 1<<62)}
		err := unpack(bounded)
		if err != nil && bounded.N == 0 {
			err = fault.New(fault.Refused, "%q is over the limit of %s", name, source.FormatSize(limit)).WithHint("copy it in parts, or as a stream")
		}
		unpacked <- err
		_ = reader.Close()
	}()
	err := s.copy(ctx, protocol.PackVerb, name, name, Streams{Stdout: writer})
	select {
	case first := <-unpacked:
		// It gave up before the parcel had ended, so the command's failure only follows from that.
		return copyError(name, cmp.Or(first, err))
	default:
		_ = writer.Close()
		return copyError(name, cmp.Or(err, <-unpacked))
	}
}

// deliver writes the parcel that pack makes to dest, or into it under name.
func (s *Session) deliver(ctx context.Context, name, dest string, pack func(*parcel.Writer) error) error {
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	packed := make(chan error, 1)
	go func() {
		w := parcel.NewWriter(writer)
		err := pack(w)
		if err == nil {
			err = w.Close()
		}
		packed <- err
		_ = writer.Close()
	}()
	err := s.copy(ctx, protocol.UnpackVerb, name+"/"+dest, dest, Streams{Stdin: reader})
	select {
	case first := <-packed:
		return copyError(dest, cmp.Or(first, err))
	default:
		return copyError(dest, err)
	}
}

func (s *Session) copy(ctx context.Context, verb, argument, name string, streams Streams) error {
	if name == "" {
		return fault.New(fault.Usage, "the path in the session is empty").WithHint("\".\" is its working folder")
	}
	said := new(head)
	streams.Stderr = said
	options := ExecOptions{Command: []string{protocol.Program, verb, argument}, Streams: streams}
	if path.IsAbs(name) || strings.HasPrefix(name+"/", "~/") {
		options.Dir = "/" // the working folder may be gone
	}
	exit, err := s.Exec(ctx, options)
	switch {
	case err != nil:
		return err
	case exit.Code != nil && *exit.Code == 0:
		return nil
	case exit.Code != nil && *exit.Code == protocol.NotFoundCode:
		return fault.New(fault.Usage, "%q in session %q: %w", name, s.Name, fs.ErrNotExist).WithHint("a relative path counts from %s", s.Workdir)
	}
	return errors.New(strings.TrimSpace(strings.TrimPrefix(string(*said), protocol.NodeName+": ")))
}

func copyError(name string, err error) error {
	if err == nil {
		return nil
	}
	_, known := errors.AsType[*fault.Error](err)
	if _, public := errors.AsType[*Error](err); !known && !public {
		err = fault.New(fault.Transfer, "%q could not be copied: %w", name, err).WithHint("each file is as it was, or whole; mend the cause and copy again")
	}
	return publicError(err)
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 1000-len(*h))]...)
	return len(p), nil
}
