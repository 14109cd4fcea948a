package devcontainer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ferry/ferry/internal/dotenv"
	"github.com/ferry/ferry/internal/recipe"
)

func (r *reader) skip(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Skipped, text) {
		r.Skipped = append(r.Skipped, text)
	}
}

// whySkipped returns "" for a key that counts, or that concerns only an editor.
func (r *reader) whySkipped(key string) string {
	switch key {
	case "initializeCommand":
		return "it would run on this machine"
	case "mounts", "workspaceMount":
		return "see --mount"
	case "runArgs", "privileged", "securityOpt":
		return "it may widen the sandbox's rights"
	case "capAdd":
		return "see --cap-add"
	case "workspaceFolder":
		return "the checkout is in " + r.Inside
	case "postStartCommand", "postAttachCommand":
		return "start it in your command"
	case "secrets":
		return "see --key and --env"
	}
	return ""
}

func (r *reader) noteSkipped(keys map[string]json.RawMessage) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		value := string(bytes.Join(bytes.Fields(keys[key]), nil))
		asksNothing := slices.Contains([]string{"false", "null", `""`, "[]", "{}", strconv.Quote(r.Inside)}, value)
		if why := r.whySkipped(key); why != "" && !asksNothing {
			r.skip("%s (%s)", key, why)
		}
	}
	var required struct{ GPU json.RawMessage }
	if json.Unmarshal(keys["hostRequirements"], &required) == nil && !slices.Contains([]string{"", "false", "null"}, string(required.GPU)) {
		r.skip("hostRequirements.gpu (see --gpu)")
	}
}

func whySkippedInService(key string) string {
	switch key {
	case "env_file":
		return "see --env-file"
	case "extends":
		return "write its image, user and variables out"
	case "entrypoint":
		return "start it in your command"
	case "privileged", "security_opt", "devices", "sysctls", "extra_hosts":
		return "it may widen the sandbox's rights"
	case "cap_add":
		return "see --cap-add"
	case "secrets", "configs":
		return "see --mount"
	case "ports":
		return "list them in forwardPorts"
	}
	return ""
}

// noteSkippedInService takes the dev container's service, as one Compose file has it.
func (r *reader) noteSkippedInService(name string, service yaml.Node) {
	var keys map[string]yaml.Node
	_ = service.Decode(&keys) // the caller has read it as a mapping
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		value := keys[key]
		asksNothing := len(value.Content) == 0 && slices.Contains([]string{"", "false", "null"}, value.Value)
		if why := whySkippedInService(key); why != "" && !asksNothing {
			r.skip("the %s of %s (%s)", key, name, why)
		}
	}
	for _, written := range keys["volumes"].Content {
		var volume struct{ Source, Target string }
		if written.Decode(&volume) != nil {
			volume.Source, volume.Target, _ = strings.Cut(written.Value, ":")
			volume.Target, _, _ = strings.Cut(volume.Target, ":")
		}
		// A path of only dots shows the checkout, which the sandbox has anyway.
		if volume.Target != "" && strings.Trim(volume.Source, "./") != "" || volume.Source == "/" {
			r.skip("the volume %s of %s (see --mount)", volume.Target, name)
		}
	}
}

// noteEnvFile finds out which variables Compose would take from the .env in its folder.
func (r *reader) noteEnvFile(folder string) {
	r.envFile = path.Join(folder, ".env")
	// Some password managers put a pipe there.
	if info, err := os.Stat(filepath.Join(r.Root, r.envFile)); err != nil || !info.Mode().IsRegular() {
		return
	}
	file, err := os.OpenInRoot(r.Root, r.envFile)
	if err != nil {
		return
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, recipe.MaxFile))
	r.inEnvFile = dotenv.Names(r.envFile, content)
}
