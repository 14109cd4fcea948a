//go:build linux

package conformance

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/toolchain"
)

// A workstation is a world whose user has this machine's toolchains. They hold
// their own paths, so each command runs in a mount namespace in which the
// world's home lies over the real one, with the toolchains read-only in it.
type workstation struct {
	*world
	asUser bool
	mounts string
}

// onWorkstations runs test as root and as an ordinary user.
func onWorkstations(t *testing.T, test func(*workstation)) {
	t.Parallel()
	for name, asUser := range map[string]bool{"as root": false, "as a user": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&workstation{world: newWorld(t, asRoot), asUser: asUser})
		})
	}
}

// install puts parts of the folder from at the place to, in the home.
func (w *workstation) install(from, to string, parts ...string) {
	for _, part := range parts {
		if !paths.IsFolder(filepath.Join(from, part)) {
			testbed.Missing(w, filepath.Join(from, part))
		}
		point := filepath.Join(w.home, to, part)
		w.check(os.MkdirAll(point, 0o755))
		w.mounts += fmt.Sprintf("mount -o bind,ro %s %s\n", toolchain.Quote(filepath.Join(from, part)), toolchain.Quote(point))
	}
}

// logIn plants credentials in the home, and has the next commands run there with path first.
func (w *workstation) logIn(path string, credentials ...string) {
	home := os.Getenv("HOME")
	for _, name := range append(credentials, ".netrc") {
		w.appendTo(filepath.Join(w.home, name), "# planted")
	}
	user := ""
	if w.asUser {
		w.become(ordinaryUID)
		w.uid, user = 0, fmt.Sprintf("setpriv --reuid %d --regid %[1]d --clear-groups", ordinaryUID)
	}
	w.wrapper = []string{testbed.Program(w, "unshare"), "-m", "sh", "-ec",
		w.mounts + fmt.Sprintf(`mount --rbind %s "$HOME"; cd ~/project; exec %s "$@"`, w.home, user), "sh"}
	w.env = append(w.env, "HOME="+home, "PATH="+binDir+":"+strings.ReplaceAll(path, "~", home)+":/usr/local/bin:/usr/bin:/bin")
}

// passes wants `make test` to pass inside at once, to find no credentials
// there, and to change nothing in the home, whatever vandal does to it next.
func (w *workstation) passes(vandal string) {
	w.Helper()
	w.commit("")
	status := w.sh("git status --porcelain --ignored")
	w.in("..").untouched(func() {
		w.ferry("run", "--", "make", "test").exits(0).says("changed nothing")
		// Only what is no toolchain is searched, for time's sake.
		w.run(`cd; echo '# planted' >control; ` +
			`grep -rIl --exclude-dir=toolchains --exclude-dir=versions --exclude-dir=node_modules ` +
			`--exclude-dir=src --exclude-dir=.cache '^# planted' . || :`).
			exits(0).prints("./control\n")
		if o := w.run(vandal).exits(0).says("changed nothing"); strings.Contains(o.stderr, "lent") {
			w.Errorf("something could not be lent:\n%s", o.stderr)
		}
	})
	if after := w.sh("git status --porcelain --ignored"); after != status {
		w.Errorf("git status was\n%s\nand is\n%s", status, after)
	}
}

func TestAGoProjectPassesAtOnce(t *testing.T) {
	onWorkstations(t, func(w *workstation) {
		goRoot, err := exec.Command("go", "env", "GOROOT").Output()
		w.check(err)
		w.install(strings.TrimSpace(string(goRoot)), "sdk/go", "bin", "pkg", "src", "lib")
		files := map[string]string{
			"../.config/go/telemetry/mode": "off",
			"../sdk/go/go.env":             "GOTOOLCHAIN=local\n",
			"Makefile":                     "test:\n\tgo test -vet=off -gcflags='all=-N -l -dwarf=false' ./...\n",
			"go.mod":                       "module example.com/app\ngo 1.21\n",
			"app.go":                       "package app\nimport \"example.com/dep\"\nconst Word = dep.Word\n",
			"app_test.go": "package app\nimport \"testing\"\n" +
				"func TestWord(t *testing.T) { if Word != \"v1.0.0\" { t.Fail() } }\n",
		}
		for folder, version := range map[string]string{"../proxy": "v1.0.0", "newer": "v1.1.0"} {
			const goMod = "module example.com/dep\n"
			at := folder + "/example.com/dep/@v/"
			files[at+"list"], files[at+version+".mod"], files[at+version+".info"] = version, goMod, `{"Version":"`+version+`"}`
			files[at+version+".zip"] = w.zipped("example.com/dep@"+version,
				map[string]string{"go.mod": goMod, "dep.go": "package dep\nconst Word = \"" + version + "\"\n"})
		}
		testbed.Write(w, w.dir, files)
		w.logIn("~/sdk/go/bin", "go/credentials", "sdk/credentials", "sdk/go/credentials", ".config/go/env")
		w.sh("GOPROXY=file://$HOME/proxy GOSUMDB=off go mod tidy")

		// A module cache that is read-only would refuse the newer version.
		w.passes("cp -r . /tmp/copy; cd /tmp/copy; GOPROXY=file://$PWD/newer GOSUMDB=off go get example.com/dep@v1.1.0; " +
			"ls ~/go/pkg/mod/example.com/dep@v1.1.0")
		w.run("go build -v ./...; ls ~/go/pkg/mod/example.com/dep@v1.1.0 >/dev/null", "-q").exits(0).says("example.com/dep")
		if again := w.run("go build -v ./...", "-q").exits(0); again.stderr != "" {
			w.Errorf("the second build compiled:\n%s", again.stderr)
		}
	})
}

func TestARustProjectPassesAtOnce(t *testing.T) {
	onWorkstations(t, func(w *workstation) {
		home := os.Getenv("HOME")
		w.install(home+"/.cargo", ".cargo", "bin")
		w.install(home+"/.rustup", ".rustup", "toolchains")
		settings, err := os.ReadFile(home + "/.rustup/settings.toml")
		w.check(err)
		crate := w.tarred("word-1.0.0", map[string]string{
			"Cargo.toml": "[package]\nname = \"word\"\nversion = \"1.0.0\"\n", "src/lib.rs": "pub const WORD: &str = \"lent\";\n",
		})
		registry := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(out, map[string]string{
				"/config.json": `{"dl":"http://` + r.Host + `/files"}`,
				"/wo/rd/word": fmt.Sprintf(`{"name":"word","vers":"1.0.0","deps":[],"features":{},"yanked":false,"cksum":"%x"}`,
					sha256.Sum256([]byte(crate))),
				"/files/word/1.0.0/download": crate,
			}[r.URL.Path])
		}))
		defer registry.Close()
		testbed.Write(w, w.dir, map[string]string{
			"../.rustup/settings.toml": string(settings),
			"../.cargo/config.toml": "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = \"sparse+" + registry.URL +
				"/\"\n",
			".gitignore":  "/target\n",
			"Makefile":    "test:\n\tcargo test\n",
			"Cargo.toml":  "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\nword = \"1\"\n",
			"src/main.rs": "fn main() {}\n#[test]\nfn word() { assert_eq!(word::WORD, \"lent\"); }\n",
		})
		w.logIn("~/.cargo/bin", ".cargo/credentials.toml", ".cargo/config.toml", ".rustup/credentials")
		w.sh("cargo fetch")
		registry.Close()

		w.passes("cargo build; touch ~/.cargo/registry/new; rm ~/.cargo/registry/CACHEDIR.TAG")
		if again := w.run("cargo build").exits(0).says("Finished"); strings.Contains(again.stderr, "Compiling") {
			w.Errorf("the second build compiled:\n%s", again.stderr)
		}
	})
}

// editableBackend lets pip make an editable install with nothing to download.
const editableBackend = `import os, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    name = "app-1-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: app\nVersion: 1\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("app-1.dist-info/entry_points.txt", "[console_scripts]\napp = app:main\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return name
`

func TestAPythonProjectPassesAtOnce(t *testing.T) {
	onWorkstations(t, func(w *workstation) {
		pyenv := os.Getenv("HOME") + "/.pyenv"
		w.install(pyenv, ".pyenv", "bin", "libexec", "plugins", "pyenv.d")
		global, err := os.ReadFile(pyenv + "/version")
		w.check(err)
		version := strings.Fields(string(global))[0]
		w.install(pyenv, ".pyenv", "versions/"+version)
		testbed.Write(w, w.dir, map[string]string{
			".gitignore":      ".venv/\n__pycache__/\n.python-version\n",
			".python-version": version + "\n",
			"Makefile": "test:\n\t.venv/bin/python -m unittest\n\t.venv/bin/app\n\tpython -c 'import sys; " +
				"assert \".pyenv\" in sys.prefix'\n",
			"pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = \"backend\"\nbackend-path = [\".\"]\n",
			"backend.py":     editableBackend,
			"src/app.py":     "def main():\n    print('sent')\n",
			"test_app.py":    "import app, unittest\nclass Test(unittest.TestCase):\n    def test(self):\n        app.main()\n",
		})
		w.logIn("~/.pyenv/shims:~/.pyenv/bin", ".pyenv/credentials", ".pypirc", ".config/pip/pip.conf")
		w.sh("pyenv rehash; python -m venv --without-pip .venv; " +
			"python -m pip --python .venv/bin/python install -q --no-index --no-build-isolation -e .; echo '# planted' >.venv/pip.conf")

		w.passes("pyenv rehash; rm .venv/bin/activate; echo broken >>.venv/bin/activate.csh; " + denied("grep planted .venv/pip.conf"))
		// The install leads to the copy, and an active virtualenv stays active.
		w.start("sh", "-c",
			`. .venv/bin/activate; ferry run --hold -- sh -c 'sed -i s/sent/edited/ src/app.py; app; test -d "$VIRTUAL_ENV"'`).wait().
			exits(0).prints("edited\n")
	})
}

func TestAPnpmWorkspacePassesAtOnce(t *testing.T) {
	t.Parallel()
	for _, pnpm := range []string{"pnpm-10", "pnpm-12"} {
		t.Run(pnpm, func(t *testing.T) {
			onWorkstations(t, func(w *workstation) {
				w.install(filepath.Join(testbed.Tools(), pnpm), ".npm-global", "bin", "lib")
				testbed.Write(w, w.dir, map[string]string{
					".gitignore":          "node_modules\n",
					"Makefile":            "test:\n\tpnpm -r test\n",
					"package.json":        `{"private": true}`,
					"pnpm-workspace.yaml": "packages: [packages/*]\nupdateNotifier: false\n",
					"word.tgz": w.tarred("package",
						map[string]string{"package.json": `{"name": "word", "version": "1.0.0"}`, "index.js": "module.exports = 'lent'\n"}),
					"packages/lib/package.json": `{"name": "lib", "version": "1.0.0", "dependencies": {"word": "file:../../word.tgz"}}`,
					"packages/lib/index.js":     "module.exports = require('word')\n",
					"packages/app/package.json": `{"name": "app", "scripts": {"test": "node test.js"}, ` +
						`"dependencies": {"lib": "workspace:*"}}`,
					"packages/app/test.js": "require('assert').equal(require('lib'), 'lent')\n",
				})
				w.logIn("~/.npm-global/bin:"+filepath.Dir(testbed.Program(w, "node")), ".npmrc", ".npm-global/etc/npmrc", ".config/pnpm/rc")
				w.sh("pnpm install --offline")

				w.passes(`rm packages/app/node_modules/lib; pnpm install --offline --frozen-lockfile --force; pnpm -r test
					test ! -e /workspace/.pnpm-store
					echo broken >packages/lib/node_modules/word/index.js`)
			})
		})
	}
}

func (w *world) zipped(folder string, files map[string]string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		file, err := archive.Create(folder + "/" + name)
		w.check(err)
		_, err = fmt.Fprint(file, content)
		w.check(err)
	}
	w.check(archive.Close())
	return packed.String()
}

func (w *world) tarred(folder string, files map[string]string) string {
	var packed bytes.Buffer
	squeezed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(squeezed)
	for name, content := range files {
		w.check(archive.WriteHeader(&tar.Header{Name: folder + "/" + name, Mode: 0o644, Size: int64(len(content))}))
		_, err := fmt.Fprint(archive, content)
		w.check(err)
	}
	w.check(archive.Close())
	w.check(squeezed.Close())
	return packed.String()
}
