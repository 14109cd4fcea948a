//go:build linux

package sandbox

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

func TestPath(t *testing.T) {
	testbed.Program(t, "bash")
	home, config := newHome(t), newConfig(t)
	writeScripts(t, home, ".other/shims/ls", ".cargo/bin/rustup", "v1/bin/tool", "tools/state/private")
	must(t, os.Symlink("rustup", home+"/.cargo/bin/cargo"))
	must(t, os.Symlink("v1", home+"/current"))
	config.Hide = append(config.Hide, home+"/tools/state")
	expand := strings.NewReplacer("~", home).Replace
	config.Path = expand("~/.other/shims:~/.cargo/bin:~/absent:~/tools:/:/tmp:/run:bin:~/current/bin:/usr/bin:/usr/bin:/bin")
	want := expand("~/.cargo/bin:bin:~/current/bin:/usr/bin:/bin")

	b := start(t, config)
	b.prints(sh("echo $PATH; tool"), want+"\nv1/bin/tool")
	b.prints(sh("bash -lc 'echo $PATH' 2>/dev/null | tail -n 1"), want)
}

func TestGoOutsideTheSystemFolders(t *testing.T) {
	home, config := newHome(t), newConfig(t)
	writeScripts(t, home, "sdk/go/bin/go", "sdk/go/src/runtime/x", "sdk/go/pkg/tool/compile", "sdk/private", "bin/other")
	must(t, os.Symlink("sdk/go", home+"/current"))
	must(t, os.Symlink("../current/bin/go", home+"/bin/go"))
	config.Path = home + "/bin:" + systemPath
	start(t, config).prints(sh("go; ~/sdk/go/pkg/tool/compile; ls ~/sdk"), "sdk/go/bin/go\nsdk/go/pkg/tool/compile\ngo")
}

// newGoHome is a home with no Go settings, but for telemetry, whose background
// process would outlive the test.
func newGoHome(t *testing.T) string {
	home := newHome(t)
	for _, name := range []string{"GOMODCACHE", "GOPATH", "GOENV", "GOFLAGS", "GOCACHE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, "")
	}
	testbed.Write(t, home, map[string]string{".config/go/telemetry/mode": "off"})
	return home
}

func TestGoBuildsOfflineAndIncrementally(t *testing.T) {
	goProgram := testbed.Program(t, "go")
	newGoHome(t)
	config := newConfig(t)
	config.Path = filepath.Dir(goProgram) + ":" + systemPath
	config.Tools.Languages = []string{"go"}
	testbed.Write(t, config.Workspace, map[string]string{
		"go.mod":  "module example.com/app\ngo 1.21\nrequire example.com/dep v1.0.0\n",
		"main.go": "package main\nimport \"example.com/dep\"\nfunc main() { println(dep.Word) }\n",
	})
	download := exec.Command(goProgram, "mod", "tidy")
	download.Dir = config.Workspace
	download.Env = append(os.Environ(), "GOPROXY=file://"+moduleProxy(t), "GOSUMDB=off", "GOFLAGS=-modcacherw")
	if out, err := download.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	for range 2 { // the second finds everything compiled
		b := startLending(t, config)
		b.prints(sh("if [ -e app ]; then go build -v -o again; else go build -o app; fi; ./app"), "lent")
		must(t, b.Close())
	}
}

// startLending is start for a sandbox with overlays, whose work folders are closed to their owner.
func startLending(t *testing.T, config Config) box {
	t.Helper()
	config.Scratch, config.Layers = t.TempDir(), filepath.Dir(config.Home)+"/layers"
	s, err := Start(config)
	must(t, err)
	t.Cleanup(func() {
		must(t, errors.Join(s.Close(), state.RemoveAll(config.Scratch), state.RemoveAll(config.Layers)))
	})
	return box{s, t}
}

// moduleProxy is a folder that serves the module example.com/dep.
func moduleProxy(t *testing.T) string {
	const goMod = "module example.com/dep\n"
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range map[string]string{"go.mod": goMod, "dep.go": "package dep\nconst Word = \"lent\"\n"} {
		file, err := archive.Create("example.com/dep@v1.0.0/" + name)
		must(t, err)
		_, err = file.Write([]byte(content))
		must(t, err)
	}
	must(t, archive.Close())
	proxy := tempDir(t)
	testbed.Write(t, proxy+"/example.com/dep/@v", map[string]string{
		"v1.0.0.mod": goMod, "v1.0.0.info": `{"Version":"v1.0.0"}`, "v1.0.0.zip": packed.String(),
	})
	return proxy
}
