//go:build linux

package conformance

import "testing"

func TestPromise2AReusedGitFolderIsAsIfWrittenAnew(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("echo a >file; echo b >other; git init -q nested; git -C nested commit -q --allow-empty -m nested")
		const look = `find .git nested/.git -printf '%p %y %m\n' | sort; find .git -type f -links +1 -o -type f -newermt tomorrow
			cat .git/HEAD .git/config .git/info/exclude .git/packed-refs; git ls-files -s -v; git diff-files --name-only`
		want := w.run(look).exits(0).stdout
		for _, mess := range []string{
			"git checkout -qb side; echo c >file; git commit -qam c; git tag t; git config a.b c; git gc -q; git -C nested tag t",
			"cd .git; mkdir ~/kept; mv HEAD refs ~/kept; ln -s ~/kept/HEAD ~/kept/refs .; ln config ../held.log; rm packed-refs; " +
				"mkfifo packed-refs",
			"cd .git; echo x >>HEAD; truncate -s -1 config; tr a-z A-Z <info/exclude >x; cat x >info/exclude; chmod 0 hooks; " +
				"touch -d '+2 days' index",
			"rm .git/index; mkdir .git/index; chmod 600 .git/HEAD; echo : >.git/hooks/pre-commit; rm -r nested/.git; " +
				"ln -s ../.git nested/.git",
			"git update-index --assume-unchanged other; chmod 1777 .git",
			"touch -d yesterday other",
		} {
			w.run(mess, "--hold").exits(0)
			w.run(look).exits(0).prints(want)
		}
	})
}

func TestPromise4ATrackedFileThatIsIgnoredAndDeletedIsCapturedOnceRebuilt(t *testing.T) {
	w := locally(t)
	w.commit("mkdir dist; echo 1 >dist/app.js; echo 1 >kept.log")
	w.sh(`printf 'dist/\n*.log\n' >.git/info/exclude; rm -r dist kept.log`)
	const build = "mkdir -p dist; echo 2 | tee dist/app.js dist/app.map kept.log"
	w.run(build, "--hold").exits(0)
	w.run("git status --porcelain").exits(0).prints(" D dist/app.js\n D kept.log\n")
	w.run(build, "--hold").exits(0)
	w.ferry("apply", "last", "dist/app.js", "kept.log").exits(0)
	w.has("dist/app.js", "2\n")
	w.has("kept.log", "2\n")
	w.lacks("dist/app.map")
}

func TestPromise2WhatAPartialCloneFetchesLaterTravels(t *testing.T) {
	w := locally(t)
	w.sh(anOrigin + `(cd ../origin; mkdir web; echo a=b >web/.npmrc; git add -A; git commit -qm web)
		git clone -q --sparse --filter=blob:none "file://$HOME/origin" .`)
	w.run("true").exits(0).says("withheld web/.npmrc")
	w.sh("git sparse-checkout add web; git show HEAD~2:file")
	w.run("cat web/.npmrc; git show HEAD~2:file").exits(0).prints("a=b\n1\n")
	w.sh("git checkout -q HEAD~")
	w.run("true").exits(0)
	w.sh("git show HEAD:a/one")
	w.run("git show HEAD:a/one").exits(0).prints("1\n")
}

func TestPromise4ACommitComesHomeWithWhatOnlyTheNodeStillHas(t *testing.T) {
	w := locally(t)
	w.commit("mkdir same; echo a >same/file")
	const generate = "mkdir gen; echo made >gen/file; git add -A; git commit -qm "
	w.sh(generate + "discarded")
	w.run("true").exits(0)
	w.sh("git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now")
	w.run(generate + "again").exits(0)
	got := w.sh("git fsck --no-progress; git show $(git for-each-ref --format='%(objectname)' 'refs/ferry/*/head'):gen/file")
	if got != "made\n" {
		t.Errorf("the commit has %q", got)
	}
}

func TestAFolderThatIgnoresItselfOutlastsACheck(t *testing.T) {
	w := locally(t).needs(lastingWorkspace)
	w.commit("echo a >file")
	w.run("mkdir .venv; echo '*' >.venv/.gitignore; echo tool >.venv/tool", "--check", "mkdir report; touch report/file").exits(0)
	w.run("ls; cat .venv/tool").exits(0).prints("file\ntool\n")
}
