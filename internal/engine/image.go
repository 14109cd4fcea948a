package engine

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// inspected has what ferry reads of `image inspect`.
type inspected struct {
	ID     string
	Config struct {
		User, WorkingDir     string
		Env, Entrypoint, Cmd []string
		Volumes              map[string]struct{}
		Labels               map[string]string
	}
}

var errNoImage = errors.New("has no image")

func (e *Engine) inspect(ctx context.Context, name string) (found inspected, err error) {
	e.noteUse(name)
	text, err := e.Call(ctx, "image", "inspect", "--", name)
	var all []inspected
	if err == nil {
		err = json.Unmarshal([]byte(text), &all)
	}
	if err == nil && len(all) == 1 {
		return all[0], nil
	}
	switch {
	case says(err, "invalid reference", "must be lowercase"):
		return found, fault.New(fault.Uncontained, "%q is no name of an image", name).
			WithHint("write [REGISTRY/]NAME[:TAG], with the name in lower case; --build takes a Dockerfile")
	case err == nil || says(err, "no such image", "image not known"):
		return found, fault.New(fault.Uncontained, "%s %w %q", e.Kind, errNoImage, name).
			WithKind(fault.NotFound).
			WithHint("run: %s pull %s", e.Kind, name)
	}
	e.Doubt()
	return found, e.noAnswer(err)
}

// image describes an image that the engine has. That takes one call, and a few
// more the first time for a user that is not root. With "" the user is the image's own.
func (e *Engine) image(ctx context.Context, name, user string) (*protocol.Image, error) {
	found, err := e.inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	image := &protocol.Image{
		ID: strings.TrimPrefix(found.ID, "sha256:"), Env: found.Config.Env, Dir: cmp.Or(found.Config.WorkingDir, "/"),
		Service: slices.Concat(found.Config.Entrypoint, found.Config.Cmd), Volumes: slices.Sorted(maps.Keys(found.Config.Volumes)),
		ServesAsRoot: protocol.IsRoot(cmp.Or(found.Config.User, "root")), Asked: askedIn(found.Config.Labels[metadataLabel], user != ""),
	}
	image.User, err = e.account(ctx, image.ID, name, cmp.Or(user, found.Config.User))
	return image, err
}

// surveyLock is shared by all who are in withContainer.
func (e *Engine) surveyLock() string { return filepath.Join(folder(e.stateDir), "surveys") }

// withContainer gives use a container that never runs.
func (e *Engine) withContainer(ctx context.Context, image string, options []string, use func(container string) error) error {
	labels, err := e.labels(surveyRun)
	if err != nil {
		return err
	}
	lock, err := state.Acquire(ctx, e.surveyLock(), state.Shared)
	if err != nil {
		return err
	}
	defer lock.Release()
	name := e.newName(surveyRun)
	defer e.Remove(context.WithoutCancel(ctx), name) //nolint:errcheck // Reap takes what is left
	create := []string{"create", "--pull", "never", "--name", name, "--network", "none", "--user", "0:0", "--entrypoint", "/none"}
	if _, err := e.Call(ctx, slices.Concat(create, labels, options, []string{"--", image})...); err != nil {
		return err
	}
	return use(name)
}

// readFile returns "" for a file that the container lacks.
func (e *Engine) readFile(ctx context.Context, container, path string) (string, error) {
	args := []string{"cp", "--follow-link"}
	if e.Podman {
		args = args[:1] // it always does
	}
	archive, err := e.Call(ctx, append(args, container+":"+path, "-")...)
	if err != nil {
		if says(err, path) {
			return "", nil
		}
		return "", err
	}
	files := tar.NewReader(strings.NewReader(archive))
	if _, err := files.Next(); err != nil {
		return "", err
	}
	content, err := io.ReadAll(files)
	return string(content), err
}
