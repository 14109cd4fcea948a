//go:build linux

package conformance

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

// typescriptProject packs the npm tarball, and installs it in a project outside the checkout, with the compiled tests in test/.
// It checks no types, since `npm run lint` does.
var typescriptProject = sync.OnceValues(func() (string, error) {
	const script = `umask 022
		export HOME="$1" npm_config_cache="$1/cache" npm_config_update_notifier=false
		mkdir -p "$1/source" "$1/project"
		cd ../sdk/typescript
		cp -R package.json tsconfig.json README.md LICENSE src test "$1/source"
		ln -s "$PWD/node_modules" "$1/source"
		cd "$1/source"
		node_modules/.bin/tsc --noCheck
		node_modules/.bin/tsc --noCheck -p test
		npm pack --ignore-scripts
		cd ../project
		echo '{"type": "module"}' >package.json
		npm install --offline --no-audit --no-fund ../source/*.tgz
		test -f node_modules/ferry-sandbox/LICENSE
		cp -R ../source/build/test .
		rm -r ../source ../cache
		chmod -R a+rX .`
	dir := filepath.Join(packagesDir, "typescript")
	if out, err := exec.Command("sh", "-ec", script, "sh", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing the TypeScript package: %w\n%s", err, out)
	}
	return dir + "/project", nil
})

// installTypeScript returns the folder of a project that has the package, and that every user can read.
func (w *world) installTypeScript() string {
	testbed.Program(w, "node")
	testbed.Program(w, "npm")
	if !state.Exists(w.inRepository("sdk/typescript/node_modules/.bin/tsc")) {
		testbed.Missing(w, "what `npm ci` installs in sdk/typescript")
	}
	dir, err := typescriptProject()
	w.check(err)
	return dir
}

// passesNodeTests runs a file of tests for node:test.
func (w *world) passesNodeTests(file string) {
	w.Helper()
	w.Cleanup(func() { w.ferry("session", "down", "--all") })
	ran := w.start("node", "--test-reporter=tap", file).wait()
	if ran.code != 0 || !strings.Contains(ran.stdout, "\nok 1 ") || ran.stderr != "" {
		w.Errorf("%s ended with %d:\n%s%s", file, ran.code, ran.stdout, ran.stderr)
	}
}

func TestTypeScriptShowsEveryBehaviour(t *testing.T) {
	on(t, func(w *world) { w.checkBehaviours("node", w.installTypeScript()+"/test/behaviours.js") }, asUser, overSSH, inDocker)
}

func TestTypeScriptFitsNodeAndExplainsFailures(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"calls", "program"} {
		t.Run(name, func(t *testing.T) {
			w := locally(t).needs(localNode)
			w.commit("")
			w.passesNodeTests(w.installTypeScript() + "/test/" + name + ".test.js")
		})
	}
}

// The examples are compiled as a user's code would be: strictly, and with the types that the tarball has.
func TestTheManualsTypeScriptRuns(t *testing.T) {
	w := locally(t)
	installed, tools := w.installTypeScript()+"/node_modules", w.inRepository("sdk/typescript/node_modules")
	files := map[string]string{"package.json": `{"type": "module"}`}
	blocks := blocksIn(t, "ts")["../docs/guides/typescript.md"]
	for i, block := range blocks {
		files[fmt.Sprint(i, ".ts")] = block
	}
	project := w.base + "/examples"
	testbed.Write(t, project, files)
	const script = `umask 022
		ln -s "$1" .
		"$2/.bin/tsc" --strict --target es2022 --module nodenext --skipDefaultLibCheck --typeRoots "$2/@types" *.ts`
	compile := exec.Command("sh", "-ec", script, "sh", installed, tools)
	compile.Dir = project
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}

	w.commit("")
	var printed strings.Builder
	for i := range blocks {
		printed.WriteString(w.start("node", fmt.Sprint(project, "/", i, ".js")).wait().exits(0).stdout)
	}
	for _, want := range []string{"0 2 notes.md\n", "stdout: HELLO\n", "+2\n", "ENOENT not_found\n"} {
		if !strings.Contains(printed.String(), want) {
			t.Errorf("the examples did not print %q, but:\n%s", want, &printed)
		}
	}
	w.has("notes.md", "one\ntwo\n")
	w.has("answer", "2\n")
	if left := w.sessions(); len(left) != 0 {
		t.Errorf("sessions are left: %v", left)
	}
}
