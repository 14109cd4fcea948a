package engine

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// DefaultPath is the PATH of an image that sets none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Resolve returns spec's image, if the engine can run it as spec asks.
func (e *Engine) Resolve(ctx context.Context, spec protocol.Sandbox) (*protocol.Image, error) {
	var outdated error
	var checking sync.WaitGroup
	if spec.HasRecipe {
		checking.Go(func() { outdated = e.checkBases(ctx, spec.Image) })
	}
	image, err := e.image(ctx, spec.Image, spec.User)
	checking.Wait()
	err = cmp.Or(err, outdated)
	if err == nil {
		image.Env = withVariables(image.Env, spec.ImageEnv)
		err = e.checkLimits(spec)
	}
	if err == nil && spec.Program != "" && e.lacks(ctx, image, spec.Program) {
		err = fault.New(fault.NoNode, "%q is not on the PATH of the image %s", spec.Program, spec.Image).
			WithHint("use an image that has it, or install it with --setup")
	}
	return image, err
}

// lacks reports whether program is sure not to be on the image's PATH.
func (e *Engine) lacks(ctx context.Context, image *protocol.Image, program string) bool {
	search := DefaultPath
	for _, variable := range image.Env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	folders := strings.Split(search, ":")
	mayBeSent := func(folder string) bool {
		return !path.IsAbs(folder) || strings.HasPrefix(folder, protocol.WorkspaceDir)
	}
	if strings.Contains(program, "/") || slices.ContainsFunc(folders, mayBeSent) {
		return false
	}
	cache := filepath.Join(folder(e.stateDir), "program-"+state.Key(image.ID, program))
	if said, err := state.Read(cache); err == nil {
		return said == "false"
	}
	found := false
	err := e.withContainer(ctx, image.ID, nil, func(container string) (err error) {
		for i := 0; i < len(folders) && !found && err == nil; i++ {
			found, err = e.hasFile(ctx, container, path.Join(folders[i], program))
		}
		return err
	})
	if err == nil {
		_ = state.Write(cache, fmt.Append(nil, found), state.Disposable) // only speed depends on it
	}
	return err == nil && !found
}

// hasFile stops at the first byte of a copy, since an agent's program is large.
func (e *Engine) hasFile(ctx context.Context, container, file string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	cmd := e.Command(ctx, "cp", container+":"+file, "-")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	archive, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return false, err
	}
	n, _ := archive.Read(make([]byte, 1))
	_ = archive.Close()
	err = cmd.Wait()
	if n > 0 || strings.Contains(stderr.String(), file) {
		return n > 0, nil
	}
	return false, fmt.Errorf("%s: %w", Complaint(stderr.String()), err)
}
