package engine

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// build makes an image of the files that lie in dir.
func (e *Engine) build(ctx context.Context, image string, build *protocol.Build, dir string, log func(string)) (err error) {
	if build.Features == nil {
		err = e.buildDockerfile(ctx, image, build, dir, log)
	} else {
		err = e.buildWithFeatures(ctx, image, build, dir, log)
	}
	if err == nil {
		_ = state.Write(e.builtMark(image), []byte(image), state.Disposable) // only clean-up depends on it
		e.noteBases(ctx, image, build.Bases)
		e.removeOlder(ctx, image)
		return nil
	}
	if _, explained := errors.AsType[*fault.Error](err); explained || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	hint := "mend the recipe; it sees only the files that travel, and `ferry plan` lists what stays home"
	if strings.HasPrefix(image, protocol.DefaultImage) {
		hint = "it needs its base image and Debian's packages; name another base with --base-image, or your own image with --image"
	}
	return fault.New(fault.Uncontained, "%s could not build the image, and nothing was started: %w", e.Kind, err).WithHint("%s", hint)
}

func (e *Engine) buildDockerfile(ctx context.Context, image string, build *protocol.Build, dir string, log func(string)) error {
	// It lies beside the context, so that COPY does not find it there.
	file := filepath.Join(dir, "Dockerfile")
	if err := os.WriteFile(file, build.Dockerfile, 0o600); err != nil {
		return err
	}
	args := []string{"build", "--force-rm", "--file", file, "--tag", image}
	if e.Podman {
		args = append(args, "--format", "docker") // its own format drops SHELL
	}
	if build.Target != "" {
		args = append(args, "--target="+build.Target)
	}
	for _, arg := range build.Args {
		args = append(args, "--build-arg="+arg)
	}
	return follow(e.Command(ctx, append(args, filepath.Join(dir, protocol.ContextDir))...), log)
}

// removeOlder keeps only the newest images of a recipe, since one that copies the project's files is built anew after
// each edit. The engine refuses to remove an image that a container uses.
func (e *Engine) removeOlder(ctx context.Context, image string) {
	const kept = 5
	repository, _, _ := strings.Cut(image, ":")
	recipe := image[:strings.LastIndexByte(image, '-')+1]
	list, _ := e.Call(ctx, "images", "--format", "{{.Repository}}:{{.Tag}}", repository) // the newest come first
	isSpared := func(other string) bool { return other == image || !strings.HasPrefix(other, recipe) }
	others := slices.DeleteFunc(strings.Fields(list), isSpared)
	if len(others) >= kept {
		_, _ = e.Call(ctx, append([]string{"rmi"}, others[kept-1:]...)...)
	}
}

// unpack writes the files of a build into a new folder, and reads the stream to its end.
func unpack(stream io.Reader, dir string) error {
	if state.Exists(dir) {
		if err := state.RemoveAll(dir); err != nil {
			return err
		}
	}
	for _, name := range []string{protocol.ContextDir, protocol.FeaturesDir} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o755); err != nil {
			return err
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for files := tar.NewReader(stream); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream)
			return err
		}
		if err == nil {
			err = unpackEntry(root, header, files)
		}
		if err != nil {
			return err
		}
	}
}

// unpackEntry sets each mode whatever the umask is, since the image gets it.
func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name, mode := path.Clean(header.Name), header.FileInfo().Mode().Perm()
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeDir:
		if err := root.MkdirAll(name, mode); err != nil {
			return err
		}
		return root.Chmod(name, mode)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), file.Close())
}
