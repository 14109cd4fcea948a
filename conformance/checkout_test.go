//go:build linux

package conformance

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed"
)

// lookAround prints all that must be the same at home and inside, and writes nothing.
const lookAround = `
export GIT_OPTIONAL_LOCKS=0
git status --porcelain=v2 --branch -uall; git diff --cached --full-index; git ls-files --stage
if git rev-parse -q --verify HEAD; then git log --format='%H %P %T %an %s %N'; fi
git ls-files -z -co --exclude-standard | LC_ALL=C sort -zu | sed -z 's|^|./|' | xargs -0 -r sh -c '
	find "$@" -maxdepth 0 \( -type l -printf "%p -> %l\n" -o -type f -perm -100 -printf "%p runs\n" \) 2>/dev/null
	find "$@" -maxdepth 0 -type f -exec sha1sum {} + 2>/dev/null || true' sh
`

// travelsWhole wants lookAround, and more, to print inside what it prints at
// home, and the trip to change nothing.
func (w *world) travelsWhole(more string) {
	w.Helper()
	want := w.sh(lookAround + more)
	before := w.contents()
	w.run(lookAround + more).exits(0).prints(want).says("changed nothing")
	for path, now := range w.contents() {
		if before[path] != now {
			w.Errorf("the trip changed %q", path)
		}
		delete(before, path)
	}
	for path := range before {
		w.Errorf("the trip removed %q", path)
	}
}

// contents is fingerprint less the times that git sets as it reads a split or sparse index.
func (w *world) contents() map[string]string {
	all := fingerprint(w.dir)
	for path, description := range all {
		if strings.Contains(path, "/sharedindex.") || strings.Contains(path, "/.git/objects/") {
			all[path] = description[strings.LastIndexByte(description, ' ')+1:]
		}
	}
	return all
}

// withGit returns the world with another git at home, and inside too if it lies where a sandbox shows it.
func (w *world) withGit(git testbed.Git) *world {
	bin := filepath.Join(w.base, "git-bin")
	script := fmt.Sprintf(`#!/bin/sh\ntest -x %[1]s || exec %[2]s "$@"\nexec %[1]s "$@"\n`, git.Path, testbed.SystemGit(w).Path)
	w.sh("mkdir -p " + bin + "; cd " + bin + "; printf '" + script + "' >git; chmod +x git")
	return w.withPath(bin)
}

func (w *world) plan(flags ...string) ferry.Plan {
	w.Helper()
	return decode[ferry.Plan](w.ferry(append([]string{"plan", "--json"}, flags...)...))
}

const (
	twoCommits = `git init -q $INIT; mkdir -p a b/c; echo 1 >file; echo 1 >a/one; echo 1 >b/c/two; git add -A; git commit -qm first
echo 2 >file; git commit -qam second
`
	someEdits = `
echo staged >a/one; git add a/one; echo edited >file; echo new >untracked
`
	divergence = twoCommits + `git checkout -qb side HEAD~; echo side >file; echo side >added; git add -A; git commit -qm side
echo more >a/one; git commit -qam more
`
	anOrigin = `mkdir ../origin; (cd ../origin; ` + twoCommits +
		`git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true)
`
)

func TestPromise2EveryKindOfCheckoutTravels(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setUp, more string }{
		"every state of a file": {twoCommits + someEdits + `git mv b/c/two b/moved; echo again >>a/one; echo x >meant; git add -N meant
			echo x >gone; git add gone; rm gone; chmod +x file; git rm -q --cached file`, "git status; git diff"},
		"linked worktree":  {anOrigin + `git -C ../origin worktree add -q -b linked ../project` + someEdits, "git status"},
		"separate git dir": {`INIT=--separate-git-dir=../elsewhere; ` + twoCommits + someEdits, ""},
		"borrowed objects": {anOrigin + `git clone -q --shared ../origin .` + someEdits, "git log -p; git fsck --no-dangling"},
		"detached HEAD":    {twoCommits + `git checkout -q HEAD~` + someEdits, ""},
		"no commit yet":    {`git init -q; echo 1 >staged; git add staged; echo 2 >>staged; echo 3 >new`, "git status"},
		"nothing at all":   {`git init -q`, "git status"},
		"orphan branch":    {twoCommits + `git checkout -q --orphan fresh`, "git log main"},
		"shallow clone":    {anOrigin + `git clone -q --depth 1 file://$HOME/origin .` + someEdits, "git status; git fsck --no-dangling"},
		"blobless clone":   {anOrigin + `git clone -q --filter=blob:none file://$HOME/origin .; rm -rf ../origin` + someEdits, "git diff"},
		"treeless clone": {
			anOrigin + `git clone -q --depth 1 --filter=tree:0 file://$HOME/origin .; rm -rf ../origin` + someEdits, "git diff",
		},
		"SHA-256":         {`INIT=--object-format=sha256; ` + twoCommits + someEdits, "git fsck --no-dangling"},
		"split index":     {twoCommits + `git update-index --split-index` + someEdits + `git add -N untracked`, ""},
		"index version 4": {twoCommits + `git update-index --index-version 4` + someEdits, ""},
		"untracked cache": {twoCommits + `git config feature.manyFiles true` + someEdits + `git status >/dev/null`, ""},
		"sparse checkout": {twoCommits + `git sparse-checkout set a` + someEdits, "git ls-files -t; git sparse-checkout list"},
		"sparse index":    {twoCommits + `git sparse-checkout set --sparse-index a` + someEdits, "git ls-files -t"},
		"sparse patterns": {twoCommits + `git sparse-checkout set --no-cone '/*' '!two'` + someEdits, "git ls-files -t"},
		"sparse, blobless": {
			anOrigin + `git clone -q --sparse --filter=blob:none file://$HOME/origin .; rm -rf ../origin; echo x >file`, "git diff",
		},
		"flagged, the same": {
			twoCommits + `git update-index --assume-unchanged file; git update-index --skip-worktree a/one; touch file`, "git ls-files -v",
		},
		"merge":       {divergence + `git merge -q main >/dev/null || true`, "git status; git diff; git log MERGE_HEAD"},
		"rebase":      {divergence + `git rebase -q main >/dev/null 2>&1 || true`, "git status; git diff"},
		"cherry-pick": {divergence + `git cherry-pick main >/dev/null 2>&1 || true`, "git status"},
		"stash in conflict": {
			twoCommits + `echo s >file; git stash -q; echo 3 >file; git commit -qam third; git stash pop -q >/dev/null || true`, "git diff",
		},
		"notes and tags": {twoCommits + `git notes add -m noted HEAD~; git tag light HEAD~; git tag -am annotated v1
			git -c advice.nestedTag=false tag -am nested v2 v1`, "git log --decorate; git describe; git tag -n; git fsck --no-dangling"},
		"replaced commit": {twoCommits + `git replace --graft HEAD`, "git log"},
		"upstream and default branch": {anOrigin +
			`git clone -q ../origin .; git checkout -qb topic -t origin/main; git commit -q --allow-empty -m mine
			git -C ../origin commit -q --allow-empty -m theirs; git fetch -q`,
			"git status; git log --decorate origin/HEAD...; git merge-base main HEAD"},
		"CRLF by config": {`git init -q; git config core.autocrlf true; printf 'a\r\nb\r\n' >dos; cp dos touched; git add -A
			git commit -qm first
			touch touched; printf 'c\r\n' >new`, "git diff"},
		"attributes": {`git init -q; printf '*.bat text eol=crlf\n*.c ident\n*.u16 working-tree-encoding=UTF-16LE\n' >.gitattributes
			printf 'a\r\n' >x.bat; echo '$Id$' >x.c; printf 'a\0' >x.u16; git add -A; git commit -qm first; rm x.*
			git checkout -q .; touch x.*`,
			"git diff"},
		"a filter of the user's": {`git init -q; git config filter.shout.clean 'tr A-Z a-z'; git config filter.shout.smudge 'tr a-z A-Z'
			echo '*.txt filter=shout' >.gitattributes; echo LOUD >a.txt; git add -A; git commit -qm first; touch a.txt`, "git diff"},
		"tracked though ignored": {`git init -q; mkdir dist build node_modules
			for d in dist build node_modules; do echo 1 >$d/kept; done; echo 1 >a.log
			git add -A; printf 'dist\nbuild/\nnode_modules\n*.log\n' >.gitignore; git commit -qm first; echo 2 >dist/kept
			echo 2 >dist/other`,
			""},
		"excludes of the user's": {twoCommits +
			`mkdir -p ~/.config/git; echo '*.swp' >~/.config/git/ignore; echo '*.o' >.git/info/exclude; touch a.swp a.o`,
			"git check-ignore b.swp b.o"},
		"settings of the user's": {twoCommits + someEdits +
			`git config --global pretty.mine '%s by %an'; git config --global format.pretty mine
			git config core.fileMode false; chmod +x b/c/two; git config diff.noprefix true; git config color.ui never`,
			"git log; git diff"},
		"a file in a folder's place": {twoCommits + `rm -r b file; echo x >b; mkdir file; echo x >file/inner; rm -r a; ln -s file a`, ""},
		"submodules": {anOrigin + `(cd ../origin; git clone -q . ../leaf; git submodule -q add ../leaf leaf; git commit -qm leaf)
			git init -q; git submodule -q add ../origin dirty; git submodule -q add ../origin unused; git commit -qm first
			git submodule -q update --init --recursive dirty; git submodule -q deinit -f unused; echo x >dirty/file; echo y >dirty/leaf/new
			git init -q stray; echo z >stray/file; git -C stray add file`,
			"git submodule status --recursive; ls unused; for d in dirty dirty/leaf stray; do (cd $d" + lookAround + "); done"},
	} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.sh(c.setUp)
			w.travelsWhole(c.more)
			w.travelsWhole(c.more) // on a warm node
		})
	}
}

func TestPromise2ANewerGitsFormatsTravel(t *testing.T) {
	w := locally(t).withGit(testbed.NewGit(t))
	w.sh(`INIT=--ref-format=reftable; ` + twoCommits + `git config index.skipHash true; git tag -am v1 v1; git gc -q` + someEdits)
	// The git inside is the system's, which knows none of that.
	const look = "git status --porcelain; git diff --cached; git log --decorate"
	want := w.sh(look)
	w.untouched(func() { w.run("PATH=/usr/bin:/bin; " + look).exits(0).prints(want) })
}

func TestPromise2AnOperationGoesOnInsideAndStaysAtHome(t *testing.T) {
	w := locally(t)
	w.sh(divergence + "git rebase -q main >/dev/null 2>&1 || true")
	status := w.sh("git status")
	w.run("echo both >file; git add file; GIT_EDITOR=true git rebase --continue >&2; git log --format=%s", "--hold").
		exits(0).prints("more\nside\nsecond\nfirst\n")
	if now := w.sh("git status"); now != status {
		t.Errorf("the status at home is now:\n%s", now)
	}
}

func TestPromise2EditsInNestedRepositoriesComeHome(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit(anOrigin + "git submodule -q add ../origin sub")
		w.sh("git init -q stray; echo old >stray/file")
		w.run("echo new >sub/file; echo new >stray/file; git -C sub status --short").exits(0).prints(" M file\n")
		w.has("sub/file", "new\n")
		w.has("stray/file", "new\n")
	})
}

func TestPromise2NestedWorktreesStayHome(t *testing.T) {
	w := locally(t)
	w.sh(twoCommits + "git worktree add -q trees/other")
	w.run("test ! -e trees/other/file; git worktree list | wc -l").exits(0).prints("1\n").says("another worktree")
	w.in("trees/other").travelsWhole("")
}

func TestPromise2OddNamesAreExactBothWays(t *testing.T) {
	everywhere(t, func(w *world) {
		const each = `for name in 'a b' "$(printf 'new\nline')" -dash "$(printf 'bad\377')" '*' 'back\slash' ' lead'; do `
		w.commit(each + `echo 1 >"./$name"; done; ln -s nowhere dangling; mkdir -p empty/deeper`)
		w.travelsWhole("ls -R")
		w.run(each + `echo 2 >"./$name"; mkdir "./$name.d"; done; ln -s neither also`).exits(0)
		w.sh(each + `grep -q 2 "./$name"; rmdir "./$name.d"; done; test $(readlink also) = neither`)
	})
}

func TestPromise2ACheckoutMayHaveAnOddName(t *testing.T) {
	const name = "it's 100% \"odd\"\n: $x\\"
	w := locally(t)
	w.with("NAME=" + name).sh(`mkdir "$NAME"`)
	w = w.in(name)
	w.commit("git config filter.shout.clean 'tr A-Z a-z'; echo '*.txt filter=shout' >.gitattributes; echo LOUD >a.txt")
	w.sh("echo staged >file; git add file")
	w.run("touch a.txt; git status --short; git show :file").exits(0).prints("A  file\nstaged\n")
}

func TestPromise2ARepositoryOfAnotherHashTravelsAsFiles(t *testing.T) {
	w := locally(t)
	w.commit("touch file; mkdir inner")
	w.in("inner").sh("git init -q --object-format=sha256; echo 1 >file; echo A=1 >.env; git add -A; git commit -qm first")
	w.run("ls -A inner; echo 2 >inner/file").exits(0).prints("file\n").says("inner/.git (its hash function")
	w.has("inner/file", "2\n")
}

func TestPromise2SpecialFilesAreSkippedAndNamed(t *testing.T) {
	w := locally(t)
	w.commit("touch file")
	w.sh("mkfifo pipe")
	w.run("ls").exits(0).prints("file\n").says("pipe (a socket, FIFO or device)")
}

func TestPromise2ARewriteWithinTheSameInstantTravels(t *testing.T) {
	w := locally(t)
	w.commit("echo 0 >file; touch -d @1000000000 file")
	for _, content := range []string{"1", "2", "3"} {
		w.sh("echo " + content + " >file; touch -d @1000000000 file")
		w.run("cat file").exits(0).prints(content + "\n")
	}
}

func TestPromise2InheritedGitVariablesAreIgnored(t *testing.T) {
	w := locally(t)
	w.sh(anOrigin + "git init -q; echo mine >mine; git add mine; git commit -qm mine")
	other := w.home + "/origin"
	w.with("GIT_DIR="+other+"/.git", "GIT_WORK_TREE="+other, "GIT_INDEX_FILE="+other+"/.git/index", "GIT_OBJECT_DIRECTORY=/nowhere",
		"GIT_NAMESPACE=x").
		run("git log --format=%s; git status --short; ls").exits(0).prints("mine\nmine\n")
}

func TestPromise2LFSFilesAreTheirRealBytes(t *testing.T) {
	testbed.Program(t, "git-lfs")
	everywhere(t, func(w *world) {
		w.commit("git lfs install >/dev/null; git lfs track '*.bin' >/dev/null; seq 30000 >a.bin; seq 2000 >b.bin; seq 3000 >c.bin")
		// Asking Git LFS about either of these would have it write to the repository.
		w.sh("touch b.bin; seq 3000 | tr 1 2 >c.bin; rm .git/hooks/pre-push")
		w.untouched(func() {
			w.run("touch *.bin; git status --short; wc -l <a.bin; wc -l <b.bin").exits(0).prints(" M c.bin\n30000\n2000\n")
		})
		w.sh("git checkout -q c.bin")
		w.run("echo x >a.bin; git stash -q; git status --short; wc -l <a.bin; git commit -q --allow-empty -m hooks").
			exits(0).prints("30000\n")
		w.run("git show HEAD:a.bin >a.bin").exits(83).says("LFS pointer")
		w.run("echo new >a.bin").exits(0)
		w.has("a.bin", "new\n")
	}, inDocker)
}

func TestPromise2NoPointerComesHomeAsANewFile(t *testing.T) {
	testbed.Program(t, "git-lfs")
	w := locally(t)
	w.commit("git lfs install >/dev/null; git lfs track '*.bin' >/dev/null; seq 1000 >a.bin")
	w.sh("rm a.bin")
	w.run("git checkout -q a.bin").exits(83)
	w.lacks("a.bin")
}

func TestPromise2LineEndingsAreNeverConvertedTwice(t *testing.T) {
	w := locally(t)
	w.commit(`git config core.autocrlf true; printf 'a\r\n' >one; cp one two`)
	w.run(`touch one; git status --short; echo x >two; git stash -q; git status --short; printf 'b\r\n' >>one`).exits(0).prints("")
	w.has("one", "a\r\nb\r\n")
	w.has("two", "a\r\n")
}

func TestPromise2HooksRunInsideOnly(t *testing.T) {
	t.Parallel()
	const write = `hook() { mkdir -p "${1%/*}"; printf '#!/bin/sh\n%s\n' "${2:-echo hook in \$PWD >ran}" >"$1"; chmod +x "$1"; }; `
	for name, setUp := range map[string]string{
		"in .git":     `hook .git/hooks/pre-commit`,
		"linked":      `hook scripts/check; ln -s ../../scripts/check .git/hooks/pre-commit`,
		"in the tree": `hook .githooks/pre-commit; git config core.hooksPath .githooks`,
		"at the top":  `hook ./pre-commit; git config core.hooksPath .`,
		"out of the tree": `hook ~/hooks/lib/check; hook ~/hooks/pre-commit '. "${0%/*}/lib/check"'; ` +
			`git config --global core.hooksPath '~/hooks'`,
		"husky": `hook .husky/pre-commit; hook .husky/_/pre-commit 'sh .husky/pre-commit'; echo '*' >.husky/_/.gitignore; ` +
			`git config core.hooksPath .husky/_`,
	} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.commit("touch file")
			w.sh(write + setUp)
			w.run("git commit -q --allow-empty -m inside").exits(0)
			w.has("ran", "hook in /workspace/project\n")
		})
	}
}

func TestPromise2APlainFolderTravels(t *testing.T) {
	everywhere(t, func(w *world) {
		w.sh("mkdir -p node_modules/x .venv sub/target src; touch node_modules/x/a .venv/a sub/target/a src/a.log; echo old >file")
		const list = "find . -type f | sort"
		w.run(list+"; echo new >file; mkdir node_modules; touch node_modules/made", "--no-lend").
			exits(0).prints("./file\n./src/a.log\n").says("node_modules/", ".venv/", "sub/target/")
		w.has("file", "new\n")
		w.lacks("node_modules/made")
		w.lacks(".git")
		w.sh("printf 'node_modules\\n.venv\\n' >.gitignore; echo '*.log' >src/.gitignore")
		w.run(list, "--fresh", "--no-lend").exits(0).prints("./.gitignore\n./file\n./src/.gitignore\n./sub/target/a\n")
	})
}

func TestAWholeHomeOrSystemIsRefused(t *testing.T) {
	w := locally(t)
	for _, dir := range []string{w.home, w.base, "/"} {
		w.ferry("plan", "-C", dir).exits(85).says("a whole home or system")
	}
}

func TestATreeOverTheSizeLimitIsRefusedUnread(t *testing.T) {
	w := locally(t)
	w.commit("seq 1000 >file")
	w.sh("mkdir data; truncate -s 12G data/huge")
	w.run("true").exits(85).says(`"data/huge" (12.0 GiB)`, "--max-size")
	w.run("ls data", "--withhold", "huge").exits(0).prints("")
	w.sh("rm data/huge")
	w.run("true", "--max-size", "1K").exits(85).says(`"file"`)
}

func TestIncludedFilesTravelOneWay(t *testing.T) {
	w := locally(t)
	w.commit(`printf 'build/\n*.db\n.env\n' >.gitignore; printf '# local state\n*.db\n.env\n' >.worktreeinclude
		mkdir -p build/deep build/other; echo 1 >build/deep/out; echo 1 >build/other/out; echo key >build/other/a.pem
		echo 1 >a.db; echo A=1 >.env`)
	if got := w.plan("--include", "./build/deep").Included; !slices.Equal(got, []string{"a.db", "build/deep/out"}) {
		t.Errorf("included: %q", got)
	}
	w.untouched(func() {
		w.run("cat a.db build/deep/out; ls build; test ! -e .env; echo 2 >a.db; rm build/deep/out", "--include", "build/deep").
			exits(0).prints("1\n1\ndeep\n")
	})
	w.withholds([]string{".env"})
	w.run("cat a.db; test ! -e build").exits(0).prints("1\n")
}
