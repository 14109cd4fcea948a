package devcontainer

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/testbed"
)

const name = ".devcontainer/devcontainer.json"

func read(t *testing.T, files map[string]string) (*Container, error) {
	root := t.TempDir()
	testbed.Write(t, root, files)
	if err := os.Symlink(t.TempDir(), root+"/out"); err != nil {
		t.Fatal(err)
	}
	return Read(Project{
		Root: root, Inside: "/workspace/app", Rules: secret.New(nil, nil), Passed: []string{"GIVEN=yes"}, CanAddFeatures: true,
	}, name)
}

func TestWhatAFileComesTo(t *testing.T) {
	t.Setenv("HELD", "private")
	token := "ghp_" + "R8x2LqT7vB4nZk9WcY3mHd6JfS1aPe5UgN0t"
	cases := map[string]struct {
		keys string
		want Container
	}{
		"variables": {
			`"containerEnv": {"A": "${localEnv:GIVEN}", "B": "${localEnv:HELD:other}", "C": 1, "D": null,
				"E": "${containerWorkspaceFolder}"},
			"remoteEnv": {"C": "${containerEnv:C}:${containerEnv:X}"}`,
			Container{
				Env: []string{"A=yes", "B=other", "E=/workspace/app"}, ImageEnv: []string{"C=1:${containerEnv:X}"},
				Skipped: []string{"${localEnv:HELD} (see --env HELD)"},
			},
		},
		"a GPU":    {`"hostRequirements": {"cpus": 2, "gpu": true}`, Container{Skipped: []string{"hostRequirements.gpu (see --gpu)"}}},
		"a secret": {`"remoteEnv": {"GH": "` + token + `"}`, Container{Skipped: []string{"GH (it holds a secret; see --allow)"}}},
		"commands": {
			`"postCreateCommand": {"b": ["echo", "a b"], "a": "echo ${HOME} # note"}, "onCreateCommand": ""`,
			Container{Setup: `sh -c 'echo ${HOME} # note' && echo 'a b'`},
		},
		"the container's variables": {
			`"containerEnv": {"A": "1"}, "remoteEnv": {"A": "2", "B": "${containerEnv:A:none}"},
			"postCreateCommand": ["ls", "${containerEnv:HOME}/a b", "${containerEnv:X:$y}"]`,
			Container{Env: []string{"A=1", "A=2", "B=1"}, Setup: `ls "${HOME}"'/a b' "${X-\$y}"`},
		},
		"the container's variables in a script": {
			`"postCreateCommand": "echo ${containerEnv:A}"`, Container{Setup: `sh -c 'echo '"${A}"`},
		},
		"the image's own command": {
			`"overrideCommand": false`, Container{Skipped: []string{"overrideCommand (see --entrypoint)"}},
		},
		"ports": {
			`"forwardPorts": [3000, "localhost:81", "db:5432"], "appPort": "8000:82"`,
			Container{Ports: []uint16{3000, 81, 82}, Skipped: []string{"the port db:5432 (it is none of this container's)"}},
		},
		"keys that ask nothing": {`"privileged": false, "mounts": [ /* none */ ], "customizations": {"vscode": {}}`, Container{}},
		"users":                 {`"containerUser": "a", "remoteUser": "b"`, Container{User: "b"}},
	}
	for what, c := range cases {
		got, err := read(t, map[string]string{name: `{"image": "x", ` + c.keys + "}"})
		c.want.Image = "x"
		if err != nil {
			t.Fatal(what, err)
		} else if diff := cmp.Diff(c.want, *got, cmpopts.IgnoreFields(Container{}, "Files", "Filled"), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
}

func TestAComposeServiceGivesTheBuild(t *testing.T) {
	got, err := read(t, map[string]string{
		name: `{"dockerComposeFile": ["../compose.yml", "more.yml"], "service": "app", "runServices": ["db"]}`,
		"compose.yml": "services:\n  db: {image: postgres}\n  docs: {image: docs}\n" +
			"  app:\n    build: {context: web, args: {V: '${UNSET_HERE:-7}'}}\n    environment: [A=1]\n",
		".devcontainer/more.yml": "services:\n  app:\n    environment: {B: 2}\n    env_file: more.env\n",
	})
	if err != nil {
		t.Fatal(err)
	}
	r := got.Recipe
	have := [][]string{{r.File, r.Context}, r.Build.Args, got.Env, got.IdleServices, got.Skipped}
	want := [][]string{{"web/Dockerfile", "web/"}, {"V=7"}, {"A=1", "B=2"}, {"docs"}, {"the env_file of app (see --env-file)"}}
	if diff := cmp.Diff(want, have); diff != "" {
		t.Error(diff)
	}
}

func TestWhatDoesNotCountOfAComposeServiceIsNamed(t *testing.T) {
	got, err := read(t, map[string]string{
		name:                 `{"dockerComposeFile": "compose.yml", "service": "app"}`,
		".devcontainer/.env": "VARIANT=3.12\nUNUSED=1\n",
		".devcontainer/compose.yml": `services: {app: {image: "python:${VARIANT:-3.9}", ` +
			`command: sleep infinity, privileged: true, cap_add: [], ` +
			`volumes: ["../..:/workspaces:cached", {source: .., target: /app}, "cache:/cache"]}}`,
	})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"the privileged of app (it may widen the sandbox's rights)", "the volume /cache of app (see --mount)",
		"VARIANT of .devcontainer/.env (see --env VARIANT=VALUE)",
	}
	if diff := cmp.Diff(want, got.Skipped); diff != "" {
		t.Error(diff)
	}
}

func TestIncludedServicesCountAsOthers(t *testing.T) {
	for text, want := range map[string]bool{"": false, "include: [db.yml]": true} {
		got, err := read(t, map[string]string{
			name: `{"dockerComposeFile": "../compose.yml", "service": "app"}`, "compose.yml": "services: {app: {image: app}}\n" + text,
		})
		if err != nil || got.HasOthers != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestAFileThatCannotBeUsedIsRefused(t *testing.T) {
	const inline = "services: {a: {build: {context: ., dockerfile_inline: FROM x}}}"
	for content, want := range map[string]string{
		"// note\n{\n\"image\" 1}": "line 3",
		`{"image": 1}`:             "cannot be of the type number",
		`{"dockerComposeFile": "c.yml", "service": "a"}`: "dockerfile_inline",
		`{"name": "x"}`: "names no image",
		`{"build": {"dockerfile": "../../Dockerfile"}}`:        "outside the checkout",
		`{"build": {"dockerfile": "D", "context": "../out"}}`:  "outside the checkout",
		`{"image": "x", "features": {"../../f": {}}}`:          "outside the checkout",
		`{"image": "x", "features": {"${localEnv:HOME}": {}}}`: "cannot fill in",
	} {
		_, err := read(t, map[string]string{name: content, ".devcontainer/c.yml": inline})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", content, err, want)
		}
	}
}
