// Package devcontainer reads a project's devcontainer.json.
//
// The file comes with a checkout and may be hostile. So only the keys that shape the inside of a container count, every
// path must stay in the checkout, and neither a secret in the file nor one of home's variables gets into a sandbox by it.
package devcontainer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/jsonc"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/recipe"
	"github.com/ferry/ferry/internal/secret"
)

// A Container is what a devcontainer.json asks for. Its paths are in the checkout.
type Container struct {
	// Either Image or Recipe is set.
	Image  string
	Recipe *recipe.Recipe
	// Env has NAME=VALUE. Those in ImageEnv refer to the image's own variables.
	Env, ImageEnv []string
	User          string
	Setup         string
	Ports         []uint16
	// ComposeFiles describe Service, which is this container, and HasOthers says that they may have more.
	ComposeFiles []string
	Service      string
	HasOthers    bool
	// IdleServices are those that runServices leaves out.
	IdleServices []string
	// Filled has, as NAME=VALUE, the variables of the user's that the file refers to.
	Filled []string
	// Files are the paths that were read or followed.
	Files []string
	// Skipped names what does not count, each with the remedy.
	Skipped []string
}

// A Project is the checkout whose file is read.
type Project struct {
	// Root is its folder at home, and Inside that in the sandbox.
	Root, Inside string
	Rules        *secret.Rules
	// Passed has, as NAME=VALUE, the variables that the user gives the command anyway. Only they fill in ${localEnv:NAME}.
	Passed []string
	// CanAddFeatures is false if the devcontainer CLI is known to be missing.
	CanAddFeatures bool
}

// Find lists the checkout's files in the places that the specification names, in its order of precedence.
func Find(root string) (names []string) {
	candidates := []string{".devcontainer/devcontainer.json", ".devcontainer.json"}
	entries, _ := os.ReadDir(filepath.Join(root, ".devcontainer"))
	for _, entry := range entries {
		candidates = append(candidates, ".devcontainer/"+entry.Name()+"/devcontainer.json")
	}
	for _, name := range candidates {
		if info, err := os.Stat(filepath.Join(root, name)); err == nil && info.Mode().IsRegular() {
			names = append(names, name)
		}
	}
	return names
}

// Choose returns the file that --devcontainer means.
func Choose(root string) (string, error) {
	names := Find(root)
	switch {
	case len(names) == 0:
		return "", fault.New(fault.Usage, "the checkout has no .devcontainer/devcontainer.json and no .devcontainer.json").
			WithHint("name the file with --build, or an image with --image")
	case len(names) > 1 && strings.Count(names[0], "/") > 1:
		return "", fault.New(fault.Usage, "the checkout has several dev containers: %s", strings.Join(names, ", ")).
			WithHint("choose one: --build %s", names[0])
	}
	return names[0], nil
}

// IsFile reports whether a path has a name that the specification allows.
func IsFile(name string) bool {
	return strings.TrimPrefix(filepath.Base(name), ".") == "devcontainer.json"
}

// settings has the keys that count.
type settings struct {
	Image string
	Build build
	// DockerFile and Context are the earlier spelling of those in Build.
	DockerFile, Context string
	DockerComposeFile   oneOrMany[string]
	Service             string
	RunServices         []string

	Features                    map[string]json.RawMessage
	OverrideFeatureInstallOrder []string

	ContainerEnv, RemoteEnv   map[string]scalar
	ContainerUser, RemoteUser string
	ForwardPorts, AppPort     oneOrMany[scalar]

	OnCreateCommand, UpdateContentCommand, PostCreateCommand command

	// OverrideCommand is only looked for.
	OverrideCommand *bool
}

type build struct {
	Dockerfile, Context, Target string
	Args                        map[string]scalar
	Options                     []string
}

// A reader turns one file into a Container.
type reader struct {
	Project
	name string
	Container
	// envFile lies beside the Compose files, and sets the variables inEnvFile. Their values stay home.
	envFile   string
	inEnvFile []string
}

// Read takes the path of the file in the checkout.
func Read(project Project, name string) (*Container, error) {
	r := &reader{Project: project, name: name}
	content, err := r.read(name)
	if err != nil {
		return nil, err
	}
	content = jsonc.ToJSON(content)
	var keys map[string]json.RawMessage
	var s settings
	if err := cmp.Or(json.Unmarshal(content, &keys), json.Unmarshal(content, &s)); err != nil {
		return nil, r.mistake(describe(err, content))
	}
	r.noteSkipped(keys)
	if s.OverrideCommand != nil && !*s.OverrideCommand {
		r.skip("overrideCommand (see --entrypoint)")
	}
	if err := r.takeImage(&s); err != nil {
		return nil, r.mistake(err)
	}
	r.takeVariables(s.ContainerEnv)
	r.takeVariables(s.RemoteEnv)
	r.User = r.expand(cmp.Or(s.RemoteUser, s.ContainerUser))
	r.takePorts(slices.Concat(s.ForwardPorts, s.AppPort))
	r.takeCommands(s.OnCreateCommand, s.UpdateContentCommand, s.PostCreateCommand)
	return &r.Container, nil
}

func (r *reader) mistake(err error) error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	return fault.New(fault.Usage, "%s: %w", r.name, err).WithHint("mend the file, or name an image with --image")
}

// describe says on which line JSON is wrong. Comments have become spaces, so the offsets are the file's.
func describe(err error, content []byte) error {
	lineAt := func(offset int64) int { return 1 + bytes.Count(content[:min(int(offset), len(content))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", lineAt(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be of the type %s", cmp.Or(wrong.Field, "the file"), wrong.Value)
	}
	return err
}

// read returns a file of the checkout, with a mark in the place of each secret.
func (r *reader) read(name string) ([]byte, error) {
	file, err := os.OpenInRoot(r.Root, name)
	if err != nil {
		return nil, fault.New(fault.Usage, "cannot read %s: %w", name, err).WithHint("it must be a file in the checkout")
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, recipe.MaxFile))
	if err != nil {
		return nil, r.mistake(err)
	}
	target, err := r.locate(name, ".")
	if err != nil {
		return nil, r.mistake(err)
	}
	ruling := r.Rules.Examine(target, secret.Uncommitted, content)
	if ruling.Rule != "" {
		return nil, fault.New(fault.Refused, "%s stays home (%s), so it cannot describe the sandbox", name, ruling.Rule).
			WithHint("let it through with --allow %s", target)
	}
	for _, find := range slices.Backward(ruling.Finds) {
		content = slices.Replace(content, find.Start, find.End, []byte(secretMark)...)
	}
	return bytes.TrimPrefix(content, []byte("\uFEFF")), nil
}

// locate returns the path in the checkout, without symlinks, that name has when it counts from folder. The way there joins Files.
func (r *reader) locate(name, folder string) (string, error) {
	joined := filepath.Join(folder, name)
	target, isInside := recipe.Locate(r.Root, filepath.Join(r.Root, joined))
	if !isInside || filepath.IsAbs(name) {
		return "", fmt.Errorf("%q lies outside the checkout, and a build sees only what travels", name)
	}
	r.Files = append(r.Files, joined, target)
	return target, nil
}
