package spec

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
)

// Limits on the files of one run.
const (
	maxFiles     = 500
	maxFileBytes = 64 << 20
)

// Layout is all that the options put beside the checkout in the sandbox.
type Layout struct {
	// Layout has the mounts and the files, in the order of their options.
	protocol.Layout
	// Trees are the sources, and then the synced folders.
	Trees []source.Tree

	// checkout is the checkout's path in the workspace.
	checkout string
}

// layout refuses every name that is unfit, or that clashes with another.
func (in inputs) layout(ctx context.Context, earlier *runs.Run) (layout Layout, err error) {
	taken := new(claims)
	roots := map[string]bool{}
	if !in.options.NoWorkspace {
		layout.checkout = in.checkoutName(earlier)
		*taken = claims{{"the checkout", path.Join(protocol.WorkspaceDir, layout.checkout)}}
		roots[in.call.Root()] = true
	}
	for _, given := range in.options.Sources {
		tree, err := in.source(ctx, given, layout.checkout, taken)
		if err != nil {
			return layout, err
		}
		layout.Trees = append(layout.Trees, tree)
	}
	for _, given := range in.options.Sync {
		tree, err := in.synced(ctx, given, taken)
		if err != nil {
			return layout, err
		}
		layout.Trees = append(layout.Trees, tree)
	}
	for _, given := range in.options.Mounts {
		mount, err := in.mount(given, taken)
		if err != nil {
			return layout, err
		}
		layout.Mounts = append(layout.Mounts, mount)
	}
	if layout.Files, err = in.files(ctx, taken); err != nil {
		return layout, err
	}
	for _, tree := range layout.Trees {
		if roots[tree.Root] {
			return layout, fault.New(fault.Usage, "%q would be sent twice", tree.Root).
				WithHint("name each folder once; the checkout goes by itself")
		}
		roots[tree.Root] = true
	}
	for _, mount := range layout.Mounts {
		writes := ""
		if mount.Writable {
			writes = ", and writes to it cannot be held or undone"
		}
		in.call.Notice("%s is mounted as it is: nothing in it is withheld%s", mount.Path, writes)
	}
	return layout, nil
}

func (in inputs) source(ctx context.Context, given settings.Source, checkout string, taken *claims) (source.Tree, error) {
	what := fmt.Sprintf("--source %q", given.Path)
	if err := checkSegments(what, given.Name); given.Name != "" && err != nil {
		return source.Tree{}, err
	}
	tree, err := FindBeside(ctx, in.call, "--source", given.Path, in.call.Root(), in.kept)
	if err != nil {
		return tree, err
	}
	tree.Origin.Name = in.sourceName(given, checkout)
	if err := checkSegments(what, tree.Origin.Name); err != nil {
		return tree, err
	}
	return tree, taken.add(what, tree.Place())
}

func (in inputs) synced(ctx context.Context, given settings.Sync, taken *claims) (source.Tree, error) {
	what := fmt.Sprintf("--sync %q", given.Dir)
	typed := in.call.Absolute(given.Dir)
	dest, err := syncDest(what, cmp.Or(given.Dest, typed))
	if err != nil {
		return source.Tree{}, err
	}
	tree, err := FindBeside(ctx, in.call, "--sync", given.Dir, in.call.Root(), in.kept)
	if err != nil {
		return tree, err
	}
	if !in.options.NoWorkspace && in.call.Checkout.Repo != nil && paths.Holds(in.call.Root(), tree.Root) {
		return tree, fault.New(fault.Usage, "%s lies in the checkout", what).
			WithHint("it travels with it, unless it is ignored; then --source sends it")
	}
	tree.Origin.Name = "sync-" + state.Key(dest)[:8]
	tree.Origin.Dest = dest
	tree.Origin.Subfolder = false
	tree.Origin.Under = slices.Compact([]string{typed, tree.Root})
	return tree, taken.add(what, dest)
}

func (in inputs) mount(given settings.Mount, taken *claims) (protocol.Mount, error) {
	what := fmt.Sprintf("--mount %q", given.Path)
	mount := protocol.Mount(given)
	if given.Path == "" {
		return mount, fault.New(fault.Usage, "--mount names no folder").WithHint("write --mount PATH[:NAME][:rw]")
	}
	// A "~" is the home of the node's user.
	if !strings.HasPrefix(given.Path, "~/") {
		mount.Path = in.call.Absolute(given.Path)
	}
	mount.Name = cmp.Or(mount.Name, filepath.Base(mount.Path))
	return mount, taken.addInWorkspace(what, mount.Name)
}

func (in inputs) files(ctx context.Context, taken *claims) (files []protocol.File, err error) {
	tooMuch := fault.New(fault.Refused, "--file takes up to %d files of %s in all", maxFiles, source.FormatSize(maxFileBytes)).
		WithKind(fault.TooLarge).
		WithHint("send a folder with --source, or show it with --mount")
	if len(in.options.Files) > maxFiles {
		return nil, tooMuch
	}
	size := 0
	for _, given := range in.options.Files {
		file := protocol.File{Dest: strings.TrimPrefix(given.Dest, protocol.WorkspaceDir+"/"), Content: given.Content}
		if err := taken.addInWorkspace(fmt.Sprintf("--file %q", cmp.Or(given.Path, given.Dest)), file.Dest); err != nil {
			return nil, err
		}
		if given.Path != "" {
			read, err := in.readNamed(ctx, "--file", in.call.Absolute("."), given.Path, maxFileBytes)
			if err != nil {
				return nil, err
			}
			file.Content = read.content
			file.Executable = read.mode == object.Executable
		}
		size += len(file.Content)
		if size > maxFileBytes {
			return nil, tooMuch
		}
		files = append(files, file)
	}
	return files, nil
}

// PlaceKind says what lies at a Place.
type PlaceKind string

// The kinds of Place.
const (
	CheckoutPlace PlaceKind = "checkout"
	SourcePlace   PlaceKind = "source"
	SyncPlace     PlaceKind = "sync"
	MountPlace    PlaceKind = "mount"
	FilePlace     PlaceKind = "file"
)

// A Place is a tree, mount or file at Path, which the sandbox shows at Inside.
type Place struct {
	Kind         PlaceKind
	Path, Inside string
	Writable     bool
}

// Places lists where in the sandbox each tree, mount and file lies.
func (s *Spec) Places() (places []Place) {
	for _, tree := range s.Trees {
		kind := CheckoutPlace
		if tree.IsSynced() {
			kind = SyncPlace
		} else if tree.Origin.Beside {
			kind = SourcePlace
		}
		places = append(places, Place{kind, tree.Root, tree.Place(), true})
	}
	for _, mount := range s.Layout.Mounts {
		places = append(places, Place{MountPlace, mount.Path, path.Join(protocol.WorkspaceDir, mount.Name), mount.Writable})
	}
	for i, file := range s.Layout.Files {
		places = append(places, Place{FilePlace, s.Options.Files[i].Path, path.Join(protocol.WorkspaceDir, file.Dest), false})
	}
	return places
}
