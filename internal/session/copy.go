package session

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/archive"
	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/result"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/state"
)

// maxReadFile bounds what a sandbox can make its caller hold in memory.
const maxReadFile = 256 << 20

// ReadFile returns a file of the session's.
func (l Live) ReadFile(ctx context.Context, name string) ([]byte, error) {
	if small, ok := l.readSmall(ctx, name); ok {
		return small, nil
	}
	var content bytes.Buffer
	if err := l.fetch(ctx, name, maxReadFile, func(in io.Reader) error { return archive.ReadFile(in, &content) }); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// Download is ReadFile for a file of any size.
func (l Live) Download(ctx context.Context, name string, to io.Writer) error {
	if small, ok := l.readSmall(ctx, name); ok {
		_, err := to.Write(small)
		return copyError(name, err)
	}
	return l.fetch(ctx, name, 0, func(in io.Reader) error { return archive.ReadFile(in, to) })
}

// Upload writes a file in the session.
func (l Live) Upload(ctx context.Context, name string, from io.Reader) error {
	if name != "" && (strings.HasSuffix(name, "/") || copyName(name) == ".") {
		return fault.New(fault.Usage, "%q names a folder, and these bytes have no name of their own; nothing was copied", name).
			WithHint("give the file's whole path")
	}
	return l.deliver(ctx, "", name, func(w *archive.Writer) error { return w.Add("", object.File, from) })
}

// CopyIn copies a file or folder into the session, as cp -r does.
func (l Live) CopyIn(ctx context.Context, local, dest string) error {
	full := l.call.Absolute(local)
	for _, root := range l.roots() {
		if err := spec.RefuseLink("cp", root, full); err != nil {
			return err
		}
	}
	file, err := os.Open(full)
	if err != nil {
		return fault.New(fault.Usage, "nothing was copied: %w", err).WithHint("name a file or folder that you can read")
	}
	defer file.Close()
	mode := object.File
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return l.copyFolderIn(ctx, local, dest)
	} else if err == nil && info.Mode()&0o100 != 0 {
		mode = object.Executable
	}
	return l.deliver(ctx, copyName(local), dest, func(w *archive.Writer) error { return w.Add("", mode, file) })
}

// roots lists the folders here in which the session's commands, or earlier ones, may have made links.
func (l Live) roots() []string {
	roots := []string{l.run.Dir}
	for _, record := range l.run.Trees {
		roots = append(roots, record.Base.Root)
	}
	return slices.Compact(roots)
}

// copyName is what a copy of source is called in a folder. As for cp, "dir/." is the folder's content.
func copyName(source string) string {
	if name := path.Base(source); name != ".." && name != "/" && name != "~" {
		return name
	}
	return "."
}

// copyFolderIn sends a snapshot of the folder, so that the session's secret rules apply to it.
func (l Live) copyFolderIn(ctx context.Context, local, dest string) error {
	kept := l.run.Wishes
	folder, err := spec.FindBeside(ctx, l.call, "cp", local, l.run.Dir, kept)
	if err != nil {
		return err
	}
	if err := l.checkRules(ctx); err != nil {
		return err
	}
	// A copy takes ignored files too, and no history.
	kept.Include = []string{"*"}
	kept.History = settings.HistoryNone
	folder.Origin.Subfolder = false
	snapshot, release, err := l.call.Take(ctx, folder, kept, "")
	if err != nil {
		return err
	}
	defer release()
	l.tellWhatStays(local, snapshot)
	// deliver does not wait for a pack that it has cut off, and the snapshot must outlast that.
	packed := make(chan struct{})
	defer func() { <-packed }()
	return l.deliver(ctx, copyName(local), dest, func(w *archive.Writer) error {
		defer close(packed)
		return packSnapshot(w, snapshot, "")
	})
}

// tellWhatStays names what the copy of the folder local lacks.
func (l Live) tellWhatStays(local string, snapshot *source.Snapshot) {
	tell := func(kind protocol.NoteKind, name, reason, format string) {
		note := protocol.Note{Path: filepath.Join(local, name), Reason: reason, Kind: kind}
		l.call.Notify(call.Event{Notice: fmt.Sprintf(format, note.Path, reason), Uncopied: &note})
	}
	for _, withheld := range snapshot.Withheld {
		if !withheld.Past {
			tell(protocol.SecretWithheld, withheld.Path, withheld.Rule, "withheld %s (%s); name it by itself to copy it")
		}
	}
	for _, masked := range snapshot.Masked {
		if !masked.Past {
			tell(protocol.SecretMasked, masked.Path, masked.Rule, "masked %s (%s); name it by itself to copy it as it is")
		}
	}
	for _, skipped := range snapshot.Skipped {
		tell(protocol.NotSent, skipped.Path, skipped.Reason, "left out %s (%s)")
	}
	if state.Exists(filepath.Join(l.call.Absolute(local), ".git")) {
		tell(protocol.NotSent, ".git", "a copy has no history", "left out %s (%s); --source sends a repository with it")
	}
}

// CopyOut copies a file or folder out of the session, as cp -r does. Of a folder, it leaves out what copyGuard objects to.
func (l Live) CopyOut(ctx context.Context, source, local string) error {
	target := l.call.Absolute(local)
	if strings.HasSuffix(local, "/") {
		target += "/"
	}
	target = archive.Target(target, copyName(source))
	if err := l.checkTarget(target); err != nil {
		return err
	}
	if err := l.checkNotMasked(target); err != nil {
		return err
	}
	guard := newCopyGuard(l.call.Home.Dir, l.run, target)
	skip := func(path, link string) bool {
		why := guard.objection(path, link)
		if why != "" {
			notice := fmt.Sprintf("left out %s (%s); name a file by itself to copy it", path, why)
			note := protocol.Note{Path: strings.TrimSuffix(source, "/") + "/" + path, Reason: why, Kind: protocol.Protected}
			l.call.Notify(call.Event{Notice: notice, Uncopied: &note})
		}
		return why != ""
	}
	return l.fetch(ctx, source, result.Limit(l.run.Wishes.MaxSize), func(in io.Reader) error { return archive.Unpack(in, target, skip) })
}

// fetch has unpack read the archive of a path in the session, of up to limit bytes if that is positive.
func (l Live) fetch(ctx context.Context, name string, limit int64, unpack func(io.Reader) error) error {
	reader, writer := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		bounded := &io.LimitedReader{R: reader, N: cmp.Or(limit, 1<<62)}
		err := unpack(bounded)
		if err != nil && bounded.N == 0 {
			err = fault.New(fault.Refused, "%q is over the limit of %s", name, source.FormatSize(limit)).WithKind(fault.TooLarge).
				WithHint("copy it in parts, or as a stream")
		}
		unpacked <- err
		_ = reader.Close()
	}()
	var err error
	if l.hasEnded {
		err = l.packResult(ctx, name, writer)
	} else {
		err = l.runCopier(ctx, protocol.PackVerb, name, name, call.Streams{Stdout: writer})
	}
	select {
	case first := <-unpacked:
		// It gave up before the archive had ended, so the command's failure only follows from that.
		return copyError(name, cmp.Or(first, err))
	default:
		_ = writer.Close()
		unpackErr := <-unpacked
		return copyError(name, cmp.Or(err, unpackErr))
	}
}

// deliver writes the archive that pack makes to dest, or into it under name.
func (l Live) deliver(ctx context.Context, name, dest string, pack func(*archive.Writer) error) error {
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	packed := make(chan error, 1)
	go func() {
		w := archive.NewWriter(writer)
		err := pack(w)
		if err == nil {
			err = w.Close()
		}
		packed <- err
		_ = writer.Close()
	}()
	err := l.runCopier(ctx, protocol.UnpackVerb, name+"/"+dest, dest, call.Streams{Stdin: reader})
	select {
	case first := <-packed:
		return copyError(dest, cmp.Or(first, err))
	default:
		return copyError(dest, err)
	}
}

// runCopier runs ferry's own program in the session, to pack or unpack the path name.
func (l Live) runCopier(ctx context.Context, verb, argument, name string, streams call.Streams) error {
	if name == "" {
		return fault.New(fault.Usage, "the path inside is empty").WithHint("\".\" is its working folder")
	}
	said := new(head)
	streams.Stderr = said
	command := Command{Args: []string{protocol.Program, verb, argument}, Streams: streams}
	if path.IsAbs(name) || strings.HasPrefix(name+"/", "~/") {
		command.Dir = "/" // the working folder may be gone
	}
	if err := command.Check(); err != nil {
		return err
	}
	exit, err := l.Exec(ctx, command)
	if err != nil {
		return err
	}
	complaint := errors.New(strings.TrimSpace(strings.TrimPrefix(string(*said), protocol.NodeName+": ")))
	if exit.Code == nil {
		return complaint
	}
	switch kind := protocol.CopyFailures[*exit.Code]; {
	case *exit.Code == 0:
		return nil
	case kind == fault.NotFound:
		return fault.New(fault.Usage, "%q in %s: %w", name, l.run.Title(), fs.ErrNotExist).
			WithHint("a relative path counts from %s", l.run.Session.Workdir)
	case kind != "":
		return notCopied(name, complaint).WithKind(kind)
	case len(*said) == 0:
		return fmt.Errorf("the copy was stopped with code %d, as it is when the %s has ended", *exit.Code, l.noun())
	}
	return complaint
}

func copyError(name string, err error) error {
	if _, isKnown := errors.AsType[*fault.Error](err); err == nil || isKnown {
		return err
	}
	return notCopied(name, err)
}

func notCopied(name string, cause error) *fault.Error {
	return fault.New(fault.Transfer, "%q could not be copied: %w", name, cause).
		WithHint("each file is as it was, or whole; mend the cause and copy again")
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const most = 1000
	*h = append(*h, p[:min(len(p), most-len(*h))]...)
	return len(p), nil
}
