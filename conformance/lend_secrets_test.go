//go:build linux

package conformance

import (
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed"
)

// lentToken is made up.
const lentToken = "ghp_" + "Zq8vN2rT7kLpXw4mB9cD" + "f3GhJ6sY1aE5uR0oKiVn"

// plantIn returns a script that puts a file of variables and a program with a token in folder.
func plantIn(folder string) string {
	return "mkdir -p " + folder + "; (cd " + folder + "; echo KEY=" + lentToken + " >.env; " +
		`printf '#!/bin/sh\ntoken=%s\necho works\n' ` + lentToken + " >tool; chmod +x tool)\n"
}

// findsNoToken is a script that fails if it can read the token in folders. Its own text does not hold the token.
func findsNoToken(folders string) string {
	return "if grep -r " + lentToken[10:30] + " " + folders + "; then exit 1; fi\n"
}

func TestPromise3ADependencyFolderLeaksNoSecret(t *testing.T) {
	atHome(t, func(w *world) {
		w.commit("echo node_modules >.gitignore\n" + plantIn("node_modules/pkg"))
		look := findsNoToken("node_modules "+w.dir+"/node_modules") + "node_modules/pkg/tool; test ! -e node_modules/pkg/.env\n"
		w.untouched(func() {
			w.run(look).exits(0).prints("works\n").says("withheld node_modules/pkg/.env", "masked node_modules/pkg/tool", "changed nothing")
		})
		want := []ferry.Withheld{{Path: "node_modules/pkg/.env", Rule: "name .env", Lent: true}}
		wantSame(w, "the record", w.record("last").Withheld, want)
		wantSame(w, "the plan", decode[ferry.Plan](w.ferry("plan", "--json")).Withheld, want)

		w.sh(plantIn("node_modules/pkg/lib/later"))
		w.run(look).exits(0).says("node_modules/pkg/lib/later/.env")
		w.run("cat node_modules/pkg/.env", "--allow", "node_modules/pkg/.env").exits(0).prints("KEY=" + lentToken + "\n")
		w.ferry("session", "up", "s").exits(0).says("node_modules/pkg/.env")
		w.ferry("session", "exec", "s", "--", "sh", "-ec", look).exits(0)
		w.ferry("session", "down", "s").exits(0)
		// An install may replace the package.
		w.untouched(func() { w.run("echo >>node_modules/pkg/tool; rm -r node_modules/pkg; mkdir node_modules/pkg").exits(0) })
	})
}

func TestPromise3WhatNpmInstalledIsLentButForItsLogins(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	testbed.Program(t, "npm")
	testbed.Write(t, w.dir, map[string]string{".npmrc": "offline=true\n", "package.json": "{}", ".gitignore": "node_modules\n*.tgz\n",
		"word.tgz": w.tarred("package", map[string]string{
			"package.json": `{"name": "word", "version": "1.0.0"}`, "index.js": "console.log('" + lentToken + "')\n",
			".env": "KEY=private\n",
		}),
	})
	w.commit("npm install --silent ./word.tgz")
	w.run("node node_modules/word; ls -A node_modules/word").exits(0).prints(lentToken + "\nindex.js\npackage.json\n")
}

func TestPromise3ALentToolLeaksNoSecret(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file\n" + plantIn("~/kit/bin"))
		kit := w.home + "/kit"
		w.run(findsNoToken(kit)+kit+"/bin/tool", "--tool", kit).exits(0).prints("works\n").says("withheld "+kit+"/bin/.env",
			"masked "+kit+"/bin/tool")
	}, asRoot, asUser, inDocker, inDockerAsRoot, inRootlessPodman)
}

func TestPromise3ThePathAndCachesLeakNoSecret(t *testing.T) {
	atHome(t, func(w *world) {
		w.commit("touch go.mod; mkdir -p ~/go/pkg/mod/a; echo KEY=" + lentToken + " >~/go/pkg/mod/a/.env\n" + plantIn("~/bin") +
			plantIn("~/own/a"))
		w.configure("[tools.mine]\ncaches = ['~/own']")
		w = w.with("PATH=" + w.home + "/bin:" + binDir + ":/usr/bin:/bin")
		w.run(findsNoToken("~/bin ~/go ~/own") + "tool").exits(0).prints("works\n")
		if kept := w.record("last").Withheld; !slices.ContainsFunc(kept,
			func(f ferry.Withheld) bool { return strings.Contains(f.Path, "/pkg/mod/") }) {
			t.Errorf("withheld %v", kept)
		}
	})
}

func TestPromise3WithoutOverlaysSecretsAreStillCovered(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	w.commit("echo node_modules >.gitignore\n" + plantIn("node_modules/pkg"))
	w.withoutOverlays().run(findsNoToken("node_modules") + "node_modules/pkg/tool").exits(0).prints("works\n").says("lent read-only")
}
