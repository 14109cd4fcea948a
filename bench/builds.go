//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/testbed"
)

func init() {
	register(suite{name: "builds", title: "Builds in a new sandbox, on `local`", rank: 5, measure: buildsBeside})
}

func buildsBeside(l *lab) {
	l.playOwnNode()
	for _, makeProject := range []func() project{l.rustProject, l.pnpmProject, l.goProject} {
		p := makeProject()
		_, cold := l.trip(p.dir, p.script)
		build := func() time.Duration {
			l.edit(p)
			_, took := l.trip(p.dir, p.script)
			return took
		}
		// The warm workspace is always the one that the cold build was made in.
		beside := func() time.Duration {
			live := l.occupy(p.dir)
			took := build()
			l.occupy(p.dir)
			l.stop(p.dir, live)
			return took
		}
		times := medians(min(l.rounds, 5), beside, build)
		l.versus(p.name+", beside a live run", times[0], times[1], "in a warm workspace", 1.3)
		l.versus(p.name+", beside a live run", times[0], cold, "cold", 0)
	}
}

// occupy starts a run that keeps the checkout's idle workspace until it is stopped, and returns its id.
func (l *lab) occupy(tree string) string {
	// lab.run would wait for the run's supervisor.
	cmd := exec.CommandContext(l.lifetime, l.ferry, "run", "-q", "-d", "--", "sh", "-c", "trap 'exit 0' TERM; sleep 1000 & wait")
	cmd.Dir = tree
	cmd.Env = l.env
	out, err := cmd.Output()
	must(err)
	id := strings.TrimSpace(string(out))
	l.cleanup(func() { l.stop(tree, id) })
	return id
}

func (l *lab) stop(tree, run string) { l.shell(tree, l.ferry+" stop "+run+" || true") }

// A project is a checkout with a script that builds it, and checks that the build has the latest edit.
type project struct {
	name, dir, script string
	// edited is the source file that edit writes anew, from format and a number.
	edited, format string
}

// edit changes one source file of the project, and the file "stamp" to the number that the build must then print.
func (l *lab) edit(p project) {
	stamp := time.Now().UnixNano()
	l.write(filepath.Join(p.dir, p.edited), fmt.Sprintf(p.format, stamp))
	l.write(filepath.Join(p.dir, "stamp"), fmt.Sprintln(stamp))
}

func (l *lab) committed(p project) project {
	l.edit(p)
	l.shell(p.dir, "git init -q && git add -A && git commit -qm first")
	return p
}

// goProject is ferry's own source, with the user's module cache lent.
func (l *lab) goProject() project {
	modules, err := exec.CommandContext(l.lifetime, "go", "env", "GOMODCACHE").Output()
	need(err)
	l.env = append(l.env, "GOMODCACHE="+strings.TrimSpace(string(modules)))
	p := project{
		name: "`go build ./...` of ferry", dir: l.path(l.newName("go")),
		script: `go build ./...; test "$(go run ./stamped)" = "$(cat stamp)"`,
		edited: "stamped/main.go", format: "package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println(\"%d\") }\n",
	}
	must(os.Mkdir(p.dir, 0o755))
	l.shell(l.module, "git archive HEAD | tar -x -C "+p.dir)
	return l.committed(p)
}

// rustProject is a program with 24 generated crates, so that it needs no registry.
func (l *lab) rustProject() project {
	_, err := exec.LookPath("cargo")
	need(err)
	l.env = append(l.env, "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup")))
	p := project{
		name: "`cargo build` of 25 crates", dir: l.path(l.newName("rust")), edited: "src/main.rs",
		script: `cargo build -q; test "$(target/debug/app)" = "$(cat stamp)"`,
	}
	const manifest = "[package]\nname = \"%s\"\nversion = \"0.1.0\"\nedition = \"2021\"\n"
	var dependencies, calls strings.Builder
	for i := range 24 {
		crate := fmt.Sprint("part", i)
		var source strings.Builder
		for j := range 60 {
			fmt.Fprintf(&source, "#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]\npub struct S%[1]d(u64, String);\n"+
				"pub fn f%[1]d() -> usize { let mut v = vec![S%[1]d::default(); 3]; v.dedup(); format!(\"{v:?}\").len() }\n", j)
		}
		l.write(filepath.Join(p.dir, crate, "Cargo.toml"), fmt.Sprintf(manifest, crate))
		l.write(filepath.Join(p.dir, crate, "src/lib.rs"), source.String())
		fmt.Fprintf(&dependencies, "%s = { path = %[1]q }\n", crate)
		fmt.Fprintf(&calls, "    %s::f0();\n", crate)
	}
	p.format = "fn main() {\n" + calls.String() + "    println!(\"%d\");\n}\n"
	l.write(filepath.Join(p.dir, "Cargo.toml"), fmt.Sprintf(manifest, "app")+"[dependencies]\n"+dependencies.String())
	l.write(filepath.Join(p.dir, ".gitignore"), "/target\n")
	l.edit(p)
	l.shell(p.dir, "cargo generate-lockfile --offline")
	return l.committed(p)
}

// bundler loads each dependency, and writes them all to one file with the project's own source.
const bundler = `const fs = require("fs")
const parts = Object.keys(require("./package.json").dependencies).map(name => require(name).length)
fs.mkdirSync("dist", {recursive: true})
fs.writeFileSync("dist/app.js", "// " + parts + "\n" + fs.readFileSync("main.js"))
`

// pnpmProject has 100 generated packages of 100 files each, as archives in the checkout, so that it needs no registry.
func (l *lab) pnpmProject() project {
	pnpm, err := exec.LookPath("pnpm")
	if err != nil {
		pnpm, err = exec.LookPath(filepath.Join(testbed.Tools(), "pnpm-10/bin/pnpm"))
	}
	need(err)
	l.env = append(l.env, "PATH="+filepath.Dir(pnpm)+":"+os.Getenv("PATH"))
	p := project{
		name: "`pnpm install` and a build, 10,000 files", dir: l.path(l.newName("pnpm")), edited: "main.js",
		format: "console.log(\"%d\")\n",
		script: `pnpm install --silent --offline --frozen-lockfile; pnpm run --silent build; test "$(node dist/app.js)" = "$(cat stamp)"`,
	}
	sources := l.path(l.newName("packages"))
	var dependencies []string
	for i := range 100 {
		name := fmt.Sprint("part", i)
		folder := filepath.Join(sources, name, "package")
		for j := range 98 {
			l.write(fmt.Sprintf("%s/lib/%d.js", folder, j), strings.Repeat(fmt.Sprintf("exports.value = () => [%d, %d]\n", i, j), 40))
		}
		l.write(folder+"/index.js", "module.exports = [0, 1, 2, 3].map(n => require(`./lib/${n}`))\n")
		l.write(folder+"/package.json", fmt.Sprintf(`{"name": %q, "version": "1.0.0"}`, name))
		dependencies = append(dependencies, fmt.Sprintf(`%q: "file:packages/%[1]s.tgz"`, name))
	}
	l.write(p.dir+"/package.json", `{"scripts": {"build": "node build.js"}, "dependencies": {`+strings.Join(dependencies, ", ")+"}}")
	l.write(p.dir+"/build.js", bundler)
	l.write(p.dir+"/.gitignore", "node_modules\ndist\n")
	l.shell(p.dir, `mkdir packages; for from in `+sources+`/*; do tar -czf "packages/${from##*/}.tgz" -C "$from" package; done
		pnpm install --silent --offline --lockfile-only --store-dir `+sources+`/store; rm -rf node_modules`)
	return l.committed(p)
}
