package engine

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// FeaturesProgram is the reference CLI of dev containers.
const FeaturesProgram = "devcontainer"

// forFeatures has the variables that the CLI needs to start, and to reach the engine, registries and their logins. It gets no
// others, since it fills in any that an image's label names, and hands the value to the features.
var forFeatures = []string{
	"PATH", "HOME", "USER", "LOGNAME", "LANG", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS",
	"XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "REGISTRY_AUTH_FILE", "AWS_PROFILE", "CLOUDSDK_CONFIG",
	"DOCKER_BUILDKIT", "DOCKER_DEFAULT_PLATFORM", "DOCKER_API_VERSION", "BUILDX_BUILDER", "BUILDAH_ISOLATION",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR",
	"VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR",
}

func (e *Engine) featuresEnvironment(dir string) []string {
	needed := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(forFeatures, strings.ToUpper(name))
	})
	return slices.Concat(needed, e.Env, []string{"TMPDIR=" + dir})
}

// buildWithFeatures makes the base with the engine, and has the devcontainer CLI add the features to it.
func (e *Engine) buildWithFeatures(ctx context.Context, image string, build *protocol.Build, dir string, log func(string)) error {
	if _, err := exec.LookPath(FeaturesProgram); err != nil {
		return fault.New(fault.Uncontained, "the features of %s need the devcontainer CLI, which is not on the PATH", build.Features.File).
			WithHint("install it on that machine: npm install --global @devcontainers/cli")
	}
	base := build.Base
	if len(build.Dockerfile) > 0 {
		base = image + ".base"
		if err := e.buildDockerfile(ctx, base, build, dir, log); err != nil {
			return err
		}
		defer e.Call(context.WithoutCancel(ctx), "rmi", "--no-prune", base) //nolint:errcheck // it is only a second name for layers
	} else if _, err := e.inspect(ctx, base); errors.Is(err, errNoImage) {
		if err := e.Pull(ctx, base, log); err != nil {
			return err
		}
	}
	project := filepath.Join(dir, protocol.FeaturesDir)
	if err := writeFeatures(project, base, build.Features); err != nil {
		return err
	}
	// Without BuildKit, the CLI passes the features on in an image that has one name for all builds.
	lock, err := state.Acquire(ctx, filepath.Join(folder(e.stateDir), "features"), state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	cmd := exec.CommandContext(ctx, FeaturesProgram, "build", "--docker-path", e.Kind, "--image-name", image,
		"--workspace-folder", project, "--config", filepath.Join(project, build.Features.File))
	cmd.Dir = dir
	cmd.Env = e.featuresEnvironment(dir)
	return follow(cmd, log)
}

// writeFeatures writes the devcontainer.json that the CLI is given.
func writeFeatures(project, base string, features *protocol.Features) error {
	name, err := json.Marshal(base)
	if err != nil {
		return err
	}
	settings := map[string]json.RawMessage{"image": name}
	if err := json.Unmarshal(features.Settings, &settings); err != nil {
		return err
	}
	content, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(project)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(path.Dir(features.File), 0o755); err != nil {
		return err
	}
	return root.WriteFile(features.File, content, 0o600)
}
