package trip

import (
	"context"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/fleet"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/recipe"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/spec"
	"github.com/ferry/ferry/internal/toolchain"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/tree"
)

// orderImage works out the build for the snapshots, if the run has one. It refuses a recipe that a sandbox has shaped.
func (all *snapshots) orderImage(ctx context.Context, s *spec.Spec) (err error) {
	var files tree.Manifest
	switch r := s.Image.Recipe; {
	case s.Image.Order != nil:
		all.image = s.Image.Order
		return nil
	case r != nil && s.Checkout() != nil:
		files = all.list[0].Manifest
		all.image, err = r.Order(files, all.list[0])
	case r != nil:
		all.image, err = r.Order(nil, nil)
	}
	isOwn := s.Image.Recipe == nil || s.Image.Recipe.Repository == protocol.DefaultImage
	if err != nil || s.Dir == "" || isOwn && len(s.Image.Files) == 0 {
		return err
	}
	var repos []runs.Repo
	if s.Checkout() != nil {
		repos = all.list[0].Repos
	}
	if err := checkLanded(s, all.image, files, repos...); err != nil {
		return err
	}
	return all.checkInherited(ctx, s, all.image)
}

// checkLanded refuses a recipe that a landing has changed since the user last ran `ferry trust`.
// That may have been a landing in a checkout that holds this one, or that lies in it.
func checkLanded(s *spec.Spec, order *recipe.Order, files tree.Manifest, repos ...runs.Repo) error {
	roots := []string{s.Dir}
	for above := s.Dir; above != filepath.Dir(above); {
		above = filepath.Dir(above)
		roots = append(roots, above)
	}
	for _, repo := range repos {
		roots = append(roots, filepath.Join(s.Dir, repo.Path))
	}
	for _, file := range s.Image.Files {
		for folder := tree.Parent(file); folder != ""; folder = tree.Parent(folder) {
			roots = append(roots, filepath.Join(s.Dir, folder))
		}
	}
	slices.Sort(roots)
	for _, root := range slices.Compact(roots) {
		if err := checkLandedIn(root, s, order, files); err != nil {
			return err
		}
	}
	return nil
}

// checkLandedIn looks only at the landings of the checkout at root.
func checkLandedIn(root string, s *spec.Spec, order *recipe.Order, files tree.Manifest) error {
	memory := s.Call.Home.Checkout(root)
	trail, err := landing.ReadTrail(memory.LandingDir())
	if err != nil {
		return err
	}
	trust := "ferry trust"
	if root != s.Dir {
		trail = trail.SeenFrom(root, s.Dir)
		trust = "ferry -C " + toolchain.Quote(root) + " trust"
	}
	var changed []string
	for path := range trail {
		// What was read at home counts as it is on disk, which is not what travels if it is masked or ignored.
		isReadHere := slices.ContainsFunc(s.Image.Files, func(file string) bool { return strings.HasPrefix(file+"/", path+"/") })
		isSent := order != nil && order.Obeys(path)
		if isReadHere && trail.IsForeignAt(s.Dir, path) || isSent && trail.IsForeign(path, files.Find(path)) {
			changed = append(changed, path)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if err := memory.NoteRefusedRecipe(recipeName(s)); err != nil {
		return err
	}
	const text = "a run has changed %q%s, which says what is pulled or built with a network; nothing was built or started"
	return fault.New(fault.Refused, text, slices.Min(changed), call.AndMore(len(changed)-1)).
		WithHint("read the change, and then accept it with `%s`", trust)
}

func recipeName(s *spec.Spec) string {
	if len(s.Image.Files) > 0 {
		return s.Image.Files[0]
	}
	return s.Image.Recipe.Name
}

// checkInherited refuses a recipe that the runs which this one goes on from have changed, unless the checkout has that change.
func (all *snapshots) checkInherited(ctx context.Context, s *spec.Spec, order *recipe.Order) error {
	if order == nil || s.Checkout() == nil {
		return nil
	}
	changed := map[string]bool{}
	for _, step := range all.records[0].Earlier {
		for _, change := range step.Changes {
			isFile := !strings.HasSuffix(change.Path, "/")
			if isFile && order.Obeys(change.Path) && !landing.IsAt(ctx, s.Dir, change.Path, all.list[0].Manifest.Find(change.Path)) {
				changed[change.Path] = true
			}
		}
	}
	if len(changed) == 0 {
		return nil
	}
	const text = "run %s has changed %q%s, and a build runs that with a network; nothing was built or started"
	hint := "apply that run, read the change, and accept it with `ferry trust`"
	if image := s.Earlier.Sandbox.Image; image != "" {
		hint += "; or go on in its image with --image " + image
	}
	first := slices.Min(slices.Collect(maps.Keys(changed)))
	return fault.New(fault.Refused, text, s.Earlier.ID, first, call.AndMore(len(changed)-1)).WithHint("%s", hint)
}

// chooseImage tells the placer which image to claim, and how a node is to get it. Where the checkout has a say in
// that, it first waits for the snapshots.
func (t traveller) chooseImage(ctx context.Context, placer *fleet.Placer, future *futureSnapshots) error {
	box, source := &placer.Start.Sandbox, t.spec.Image
	order := transport.Order{
		Provision: protocol.Provision{Kind: box.Kind, Image: box.Image},
		Files:     func(io.Writer) error { return nil },
		Log:       func(line string) { t.call.Notify(call.Event{Phase: call.Preparing, Log: line}) },
	}
	doing := "pulling " + box.Image
	if source.Recipe != nil || len(source.Files) > 0 {
		taken, err := future.get(ctx)
		if err != nil {
			return err
		}
		if build := taken.image; build != nil {
			order.Image = build.Image
			order.Build = &build.Build
			order.Files = build.WriteFiles
			doing = "building " + source.Recipe.Name
		}
	}
	box.Image = order.Image
	// A fork starts from that image as it is.
	t.run.Surroundings.Sandbox.Image = order.Image
	t.run.Surroundings.Sandbox.HasRecipe = false
	placer.Order = func(node config.Node) transport.Order {
		t.call.Notice("%s on %s", doing, node.Name)
		return order
	}
	return nil
}
