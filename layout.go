package ferry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
)

// Source is one more tree, copied to /workspace/Name. Its changes come home too.
type Source struct {
	// Path is relative to the Client's Dir, as are the paths of a Mount, a File and
	// a Sync. The default for Name is its last part.
	Path, Name string
}

// Mount is a folder of the node's, bound at /workspace/Name with no copy.
// Nothing in it is withheld, and what is written to it is not held or undone.
type Mount struct {
	Path, Name string
	// Writable still leaves .git, .agents and .codex read-only.
	Writable bool
}

// File is one read-only file at Dest under /workspace, outside every source.
type File struct {
	// Path names the file to send. Without one, Content is sent.
	Path    string
	Content []byte
	Dest    string
}

// Sync is a folder outside the checkout that goes out and comes back. Dest is
// a path under /workspace, one that starts with "~/", or an absolute one. The
// default is Dir's own path, counted from the home folder if it lies there.
type Sync struct{ Dir, Dest string }

// Limits on the files of one run.
const (
	maxFiles     = 500
	maxFileBytes = 64 << 20
)

// A part is one tree that a trip sends.
type part struct {
	checkout *source.Checkout
	origin   runs.Origin
}

func (p part) right() string { return "tree " + p.checkout.Root + " " + p.place() }

// heed adds what the wishes for the checkout at root withhold of p's files, and what a repository around them does.
func (p *part) heed(ctx context.Context, wishes runs.Wishes, root string) error {
	p.origin.Withhold = append(p.origin.Withhold, config.Reroot(wishes.Withhold, root, p.checkout.Root)...)
	private, err := privateIn(ctx, p.checkout.Root, p.origin, wishes)
	for _, path := range private {
		p.origin.Withhold = append(p.origin.Withhold, ignore.Literal(path))
	}
	return err
}

// layout is all that the sandbox shows beside the checkout.
type layout struct {
	protocol.Layout
	parts  []part
	places places
}

func withDefaults[D, T any](defaults []D, convert func(D) T, given []T) (all []T) {
	for _, each := range defaults {
		all = append(all, convert(each))
	}
	return append(all, given...)
}

// settleLayout refuses every name that is unfit or clashes, before anything is read.
func (s *settings) settleLayout(ctx context.Context, k *call) error {
	defaults, l := s.config.Run, &s.layout
	s.Sources = withDefaults(defaults.Sources, func(d config.Source) Source { return Source(d) }, s.Sources)
	s.Mounts = withDefaults(defaults.Mounts, func(d config.Mount) Mount { return Mount(d) }, s.Mounts)
	s.Files = withDefaults(defaults.Files, func(d config.File) File { return File(d) }, s.Files)
	s.Sync = withDefaults(defaults.Sync, func(d config.Sync) Sync { return Sync(d) }, s.Sync)
	if !s.NoWorkspace {
		l.places = places{{"the checkout", path.Join(protocol.WorkspaceDir, k.checkout.Name())}}
	}
	var err error
	for _, given := range s.Sources {
		err = cmp.Or(err, l.addSource(ctx, k, given))
	}
	for _, given := range s.Sync {
		err = cmp.Or(err, l.addSync(ctx, k, given))
	}
	for _, given := range s.Mounts {
		err = cmp.Or(err, l.addMount(k, given))
	}
	if err = cmp.Or(err, s.addFiles(ctx, k)); err != nil {
		return err
	}
	roots := map[string]bool{k.root(): !s.NoWorkspace}
	for i, p := range l.parts {
		if err := l.parts[i].heed(ctx, s.wishes, k.root()); err != nil {
			return err
		}
		if roots[p.checkout.Root] {
			return fault.New(fault.Usage, "%q would be sent twice", p.checkout.Root).WithHint("name each folder once; the checkout goes by itself")
		}
		roots[p.checkout.Root] = true
		s.grant(p.right())
	}
	for _, mount := range l.Mounts {
		s.grant(fmt.Sprint("mount ", mount))
		k.notice("%s is mounted as it is: nothing in it is withheld%s", mount.Path, map[bool]string{true: ", and writes to it cannot be held or undone"}[mount.Writable])
	}
	for _, file := range l.Files {
		s.grant("file " + file.Dest)
	}
	return nil
}

// absolute resolves a path that the user gave.
func (k *call) absolute(given string) string {
	if rest, ok := strings.CutPrefix(given+"/", "~/"); ok && os.Getenv("HOME") != "" {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if !filepath.IsAbs(given) {
		given, _ = filepath.Abs(filepath.Join(k.client.Dir, given))
	}
	return filepath.Clean(given)
}

// findPart takes a folder that is no repository's top as a plain one.
func (k *call) findPart(ctx context.Context, flag, given string) (part, error) {
	typed := k.absolute(given)
	if info, err := os.Stat(typed); given == "" || err != nil || !info.IsDir() {
		return part{}, fault.New(fault.Usage, "%s: %q is no folder here", flag, given).WithHint("name a folder that exists; --file sends one file")
	}
	if err := refuseLink(flag, k.root(), typed); err != nil {
		return part{}, err
	}
	found, err := source.Find(ctx, typed)
	if err != nil {
		return part{}, err
	}
	p := part{found, runs.Origin{Beside: true}}
	if found.Repo == nil || found.Subfolder != "" {
		root := filepath.Join(found.Root, found.Subfolder)
		p.checkout, p.origin.Plain, p.origin.Under = &source.Checkout{Root: root}, true, slices.Compact([]string{typed, root})
		p.origin.Subfolder = found.Repo != nil
	}
	if p.origin.Withhold, err = k.withheldBy(found.Root, p.checkout.Root); err != nil {
		return p, err
	}
	if holds(p.checkout.Root, k.home.Dir) && p.checkout.Repo == nil || holds(k.home.Dir, p.checkout.Root) {
		return p, cmp.Or(p.checkout.Check(), error(fault.New(fault.Refused, "%s: %q would send ferry's own state", flag, given).WithHint("name a folder beside %s", k.home.Dir)))
	}
	return p, p.checkout.Check()
}

func (l *layout) addSource(ctx context.Context, k *call, given Source) error {
	what := fmt.Sprintf("--source %q", given.Path)
	if err := checkName(what, given.Name); given.Name != "" && err != nil {
		return err
	}
	p, err := k.findPart(ctx, "--source", given.Path)
	if err != nil {
		return err
	}
	p.origin.Name = cmp.Or(given.Name, filepath.Base(k.absolute(given.Path)))
	l.parts = append(l.parts, p)
	return cmp.Or(checkName(what, p.origin.Name), l.places.claim(what, protocol.WorkspaceDir+"/"+p.origin.Name))
}

func (l *layout) addSync(ctx context.Context, k *call, given Sync) error {
	what := fmt.Sprintf("--sync %q", given.Dir)
	dest, err := syncDest(what, cmp.Or(given.Dest, k.absolute(given.Dir)))
	if err != nil {
		return err
	}
	p, err := k.findPart(ctx, "--sync", given.Dir)
	if err != nil {
		return err
	}
	if len(l.places) > 0 && l.places[0].what == "the checkout" && k.checkout.Repo != nil && holds(k.root(), p.checkout.Root) {
		return fault.New(fault.Usage, "%s lies in the checkout", what).WithHint("it travels with it, unless it is ignored; then --source sends it")
	}
	p.origin.Name, p.origin.Dest, p.origin.Subfolder = "sync-"+state.Key(dest)[:8], dest, false
	p.origin.Under = slices.Compact([]string{k.absolute(given.Dir), p.checkout.Root})
	l.parts = append(l.parts, p)
	return l.places.claim(what, dest)
}

func (l *layout) addMount(k *call, given Mount) error {
	what, mount := fmt.Sprintf("--mount %q", given.Path), protocol.Mount(given)
	if given.Path == "" {
		return fault.New(fault.Usage, "--mount names no folder").WithHint("write --mount PATH[:NAME][:rw]")
	} else if !strings.HasPrefix(given.Path, "~/") {
		mount.Path = k.absolute(given.Path)
	}
	mount.Name = cmp.Or(mount.Name, filepath.Base(mount.Path))
	l.Mounts = append(l.Mounts, mount)
	return cmp.Or(checkSegments(what, mount.Name), l.places.claim(what, protocol.WorkspaceDir+"/"+mount.Name))
}

func (s *settings) addFiles(ctx context.Context, k *call) error {
	l, files := &s.layout, s.Files
	tooMuch := fault.New(fault.Refused, "--file takes up to %d files of %s in all", maxFiles, source.FormatSize(maxFileBytes)).WithHint("send a folder with --source, or show it with --mount")
	if len(files) > maxFiles {
		return tooMuch
	}
	room := int64(maxFileBytes)
	for _, given := range files {
		what := fmt.Sprintf("--file %q", cmp.Or(given.Path, given.Dest))
		file := protocol.File{Dest: strings.TrimPrefix(given.Dest, protocol.WorkspaceDir+"/"), Content: given.Content}
		err := cmp.Or(checkSegments(what, file.Dest), l.places.claim(what, protocol.WorkspaceDir+"/"+file.Dest))
		if err == nil && given.Path != "" {
			var mode object.Mode
			file.Content, mode, err = s.readUntilSignal(ctx, k, "--file", k.absolute("."), given.Path, maxFileBytes)
			file.Executable = mode == object.Executable
		}
		if err != nil {
			return err
		}
		if room -= int64(len(file.Content)); room < 0 {
			return tooMuch
		}
		l.Files = append(l.Files, file)
	}
	return nil
}
