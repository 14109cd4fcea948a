package toolchain

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/tree"
)

func folderWith(t *testing.T, files map[string]string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	testbed.Write(t, dir, files)
	for name := range files {
		if err := os.Chmod(filepath.Join(dir, name), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func surveyHome(home, path string, needs Needs, env map[string]string) *Kit {
	never := func(string) bool { return false }
	getenv := func(name string) string { return env[name] }
	return Survey(Machine{Home: home, Path: []string{filepath.Join(home, path)}, Getenv: getenv, Shown: never, Barred: never}, needs)
}

func TestGoModuleCacheIsFoundAsGoFindsIt(t *testing.T) {
	goProgram := testbed.Program(t, "go")
	for _, c := range []struct{ cache, path, file string }{
		{}, {path: "~/a:~/b"}, {cache: "~/c", path: "~/a"},
		{file: "GOPATH=~/f\n"}, {path: "~/a", file: "GOMODCACHE=~/f\n"}, {cache: "~/c", file: "GOMODCACHE=~/f\n"},
	} {
		home := folderWith(t, map[string]string{
			"go/pkg/mod/x": "", "a/pkg/mod/x": "", "b/pkg/mod/x": "", "c/x": "", "f/pkg/mod/x": "", ".config/go/telemetry/mode": "off",
		})
		expand := strings.NewReplacer("~", home).Replace
		testbed.Write(t, home, map[string]string{".config/go/env": expand(c.file)})
		ask := exec.Command(goProgram, "env", "GOMODCACHE")
		ask.Dir = "/"
		ask.Env = []string{"HOME=" + home, "GOENV=" + home + "/.config/go/env", "GOMODCACHE=" + expand(c.cache), "GOPATH=" + expand(c.path)}
		want, err := ask.Output()
		env := map[string]string{"GOMODCACHE": expand(c.cache), "GOPATH": expand(c.path)}
		got := surveyHome(home, "bin", Needs{Languages: []string{"go"}}, env).Caches[0].Path
		if err != nil || got+"\n" != string(want) {
			t.Errorf("%+v: got %s, want %s (%v)", c, got, want, err)
		}
	}
}

func TestSettingsComeWithoutCredentials(t *testing.T) {
	home := folderWith(t, map[string]string{
		"bin/cargo": "", "bin/mise": "", ".local/share/mise/installs/x": "",
		".cargo/config.toml": "[registry]\ntoken = 'private'\n[source.crates-io] # private\nreplace-with = 'm' # private\n" +
			"[registries.m]\nindex = 'sparse+https://m.example/'\ntoken = 'private'\n" +
			"[source.n]\nregistry = 'https://me:private@n.example/'\n",
		".config/mise/config.toml": "[env]\nKEY = 'private'\n[tools]\nnode = '22'\n[settings]\ntoken = 'private'\n",
	})
	files := surveyHome(home, "bin", Needs{}, nil).Files
	for name, want := range map[string]string{
		"~/.cargo/config.toml": "[source.\"crates-io\"]\nreplace-with = \"m\"\n" +
			"[registries.\"m\"]\nindex = \"sparse+https://m.example/\"\n[source.\"n\"]\nregistry = \"https://n.example/\"\n",
		"~/.config/mise/config.toml": "[tools]\nnode = '22'\n",
	} {
		if files[name] != want {
			t.Errorf("%s is %q, want %q", name, files[name], want)
		}
	}
}

func TestCargoTakesItsFilteredConfig(t *testing.T) {
	cargo := testbed.Program(t, "cargo")
	const replaced = "[source.crates-io]\nreplace-with = 'm'\n[source.m]\n"
	for config, want := range map[string]string{
		replaced + "directory = '/absent/vendor'":                                      "",
		replaced + "local-registry = 'relative'":                                       "",
		replaced + "registry = 'https://me:1#private@m.example/'":                      "",
		replaced + `registry = "sparse+https://me:private@m.example/i/?token=private"`: `registry = "sparse+https://m.example/i/"`,
		replaced + "registry = 'ssh://git:private@m.example/index'":                    `registry = "ssh://git@m.example/index"`,
		"[source.\"git+https://g.example/a?rev=1\"]\ngit = 'https://g.example/a'\nrev = '1'\nreplace-with = 'v'\n" +
			"[source.v]\ndirectory = 'vendor'\n" +
			"[source.'https://private@g.example/b']\ngit = 'https://private@g.example/b'": "git = \"https://g.example/a\"\nrev = \"1\"\n",
	} {
		home := folderWith(t, map[string]string{"bin/cargo": "", ".cargo/config.toml": config})
		kept := surveyHome(home, "bin", Needs{}, nil).Files["~/.cargo/config.toml"]
		if !strings.Contains(kept, want) || want == "" && kept != "" || strings.Contains(kept, "private") {
			t.Errorf("of %q it keeps %q, want %q", config, kept, want)
		}
		inside := folderWith(t, map[string]string{
			"home/config.toml": kept, "Cargo.toml": "[package]\nname = 'a'\nversion = '1.0.0'\n", "src/lib.rs": "",
		})
		lock := exec.Command(cargo, "generate-lockfile", "--offline")
		lock.Dir, lock.Env = inside, append(os.Environ(), "CARGO_HOME="+inside+"/home")
		if out, err := lock.CombinedOutput(); err != nil {
			t.Errorf("cargo refuses %q: %s", kept, out)
		}
	}
}

func TestVersionsChosenOutsideTheSnapshotCarryOver(t *testing.T) {
	home := folderWith(t, map[string]string{".pyenv/shims/cargo": "", "work/.python-version": "# ours\n3.12\r\n3.11\n"})
	settings := "default_toolchain = \"stable\"\n[overrides]\n\"" + home + "/work\" = \"nightly\"\n"
	testbed.Write(t, home, map[string]string{".rustup/settings.toml": settings})
	for _, c := range []struct {
		needs Needs
		env   map[string]string
		want  string
	}{
		{Needs{Checkout: home + "/work/app"}, nil, "RUSTUP_TOOLCHAIN=nightly PYENV_VERSION=3.12:3.11"},
		{Needs{Checkout: home + "/work/app", Pins: []string{".python-version"}}, nil, "RUSTUP_TOOLCHAIN=nightly"},
		{
			Needs{Checkout: home + "/work"}, map[string]string{"RUSTUP_TOOLCHAIN": "beta", "PYENV_VERSION": "2"},
			"RUSTUP_TOOLCHAIN=beta PYENV_VERSION=2",
		},
		{Needs{Checkout: home + "/other"}, nil, ""},
	} {
		env := surveyHome(home, ".pyenv/shims", c.needs, c.env).Env
		env = slices.DeleteFunc(env, func(v string) bool { return strings.Contains(v, home) })
		if got := strings.Join(env, " "); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.needs, got, c.want)
		}
	}
}

func symlink(t *testing.T, target, name string) {
	if err := os.Symlink(target, name); err != nil {
		t.Fatal(err)
	}
}

func TestPromise3APinPassesOnNothingButVersions(t *testing.T) {
	home := folderWith(t, map[string]string{
		".pyenv/shims/python": "", ".pyenv/versions/my_env/x": "", "linked/pin": "3.12\n",
		"words/.python-version": "KEY=private\nghp_0123abcd\nhunter2222\n../shims\nmy_env\npypy3.10\n3.13t\nsystem\n",
	})
	symlink(t, "pin", home+"/linked/.python-version")
	for checkout, want := range map[string]string{"linked": "", "words": "PYENV_VERSION=my_env:pypy3.10:3.13t:system"} {
		env := surveyHome(home, ".pyenv/shims", Needs{Checkout: filepath.Join(home, checkout)}, nil).Env
		if got := strings.Join(slices.DeleteFunc(env, func(v string) bool { return strings.Contains(v, home) }), " "); got != want {
			t.Errorf("%s: got %q, want %q", checkout, got, want)
		}
	}
}

func TestPromise3OnlyAProtectedMarkerMakesAnEnvironment(t *testing.T) {
	root := folderWith(t, map[string]string{"a/pyvenv.cfg": "", "b/conda-meta/history": "", "c/pyvenv.cfg/x": "", "d/x": ""})
	if err := os.Mkdir(root+"/d/conda-meta", 0o755); err != nil {
		t.Fatal(err)
	}
	got, _ := Dependencies(root, []string{"a/", "b/", "c/", "d/"}, func(string) bool { return false })
	if !slices.Equal(got, []string{"a/", "b/"}) {
		t.Errorf("%q are lent", got)
	}
}

func TestAnInstallationInASystemFolderIsMasked(t *testing.T) {
	const secrets = "conda/.condarc conda/conda-meta/state conda/envs/a/conda-meta/state " +
		"conda/etc/conda/activate.d/env_vars.sh conda/etc/npmrc local/etc/npmrc"
	files := map[string]string{
		"conda/bin/python": "", "local/bin/node": "", "local/include/node/node.h": "", "local/lib/python3.12/os.py": "",
	}
	for name := range strings.FieldsSeq(secrets) {
		files[name] = ""
	}
	system := folderWith(t, files)
	kit := Survey(Machine{
		Path:  []string{system + "/conda/bin", system + "/local/bin"},
		Shown: func(string) bool { return true }, Barred: func(string) bool { return false },
		Getenv: func(name string) string { return map[string]string{"CONDA_PREFIX": system + "/conda"}[name] },
	}, Needs{})
	slices.Sort(kit.Secrets)
	got := strings.ReplaceAll(strings.Join(kit.Secrets, " "), system+"/", "")
	if got != secrets || !slices.Contains(kit.Env, "CONDA_PREFIX="+system+"/conda") {
		t.Errorf("it masks %q, and sets %q", got, kit.Env)
	}
}

func TestUvIsOfflineOnlyWhereItMustBe(t *testing.T) {
	home := folderWith(t, map[string]string{".cache/uv/x": ""})
	for _, offline := range []bool{true, false} {
		kit := surveyHome(home, "bin", Needs{Languages: []string{"python"}, Environments: []string{home + "/.venv"}, Offline: offline}, nil)
		if slices.Contains(kit.Env, "UV_OFFLINE=1") != offline {
			t.Errorf("offline %v: %q", offline, kit.Env)
		}
	}
}

func TestProposedSetup(t *testing.T) {
	for files, want := range map[string]string{
		"README":                         "",
		"package.json package-lock.json": "npm ci",
		"package.json pnpm-lock.yaml a/package.json testdata/go.mod": "pnpm install --frozen-lockfile",
		"pyproject.toml requirements.txt uv.lock":                    "uv sync --frozen",

		"go.mod it's/yarn.lock": `go mod download && (cd './it'\''s/' && yarn install --frozen-lockfile)`,
	} {
		names := map[string]string{}
		for name := range strings.FieldsSeq(files) {
			names[name] = ""
		}
		if got := Glance(folderWith(t, names)).Setup(); got != want {
			t.Errorf("%s: got %q, want %q", files, got, want)
		}
	}
}

func TestLocksFollowTheLockfiles(t *testing.T) {
	locks := func(files, changed string) string {
		var manifest tree.Manifest
		for name := range strings.FieldsSeq(files) {
			entry := tree.Entry{Path: name, Version: tree.Version{Mode: object.File}}
			if name == changed {
				entry.ID, _ = object.ParseID(strings.Repeat("1", 40))
			}
			manifest = append(manifest, entry)
		}
		var p Project
		p.Add(manifest)
		return p.Locks()
	}
	const files = "Cargo.toml a/flake.lock docs/requirements.txt go.sum main.go package.json pyproject.toml " +
		"requirements/dev.txt web/a/package.json web/package.json web/pnpm-lock.yaml"
	for name := range strings.FieldsSeq(files) {
		want := name != "main.go" && !strings.HasSuffix(name, "/package.json")
		if counts := locks(files, name) != locks(files, ""); counts != want {
			t.Errorf("%s counts as a lockfile: %v", name, counts)
		}
	}
}
