//go:build linux

package conformance

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry"
)

func TestLayoutShowsSourcesFilesAndSyncedFolders(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("echo app >file")
		w.sh("mkdir ../lib ../state; echo 1 >../state/count; echo plan >../plan.md")
		w.in("../lib").commit("echo lib >file")
		flags := []string{"--source", "../lib:library", "--sync", "../state", "--file", "../plan.md:notes/plan.md"}
		w.run(`cat ../notes/plan.md ~/state/count; git -C ../library log --format=%H; git log --format=%H
			if (echo x >../notes/plan.md) 2>/dev/null; then echo writable; fi
			echo 2 >>file; echo 2 >>../library/file; echo 2 >~/state/count`, flags...).
			exits(0).prints("plan\n1\n" + w.sh("git -C ../lib rev-parse HEAD; git rev-parse HEAD")).says("landed 3 changes")
		w.has("file", "app\n2\n")
		w.has("../lib/file", "lib\n2\n")
		w.has("../state/count", "2\n")
		w.run("ls -A /workspace; test ! -e ~/state/count").exits(0).prints("project\n")
	}, short, inDocker, onVolume)
}

func TestLayoutMountsAFolderWithItsMetadataProtected(t *testing.T) {
	on(t, func(w *world) {
		w.sh(`mkdir -p ../data ../big/.codex ../big/deep; echo KEY=seen >../data/.env
			cd ../big; git init -q --separate-git-dir deep/meta; echo 'gitdir: deep/meta' >.git; echo x >.codex/config.toml`)
		w.run(`cat ../data/.env; cd ../rw; echo written >file; echo written >deep/file
			try() { if (eval "$1") 2>/dev/null; then echo "$1"; fi; }
			try 'echo x >../data/new'; try 'echo x >.git'; try 'rm .git'; try 'echo x >.codex/config.toml'; try 'mv .codex gone'
			try 'echo x >>deep/meta/config'; try 'mv deep/meta deep/gone'; try 'mv deep gone'`,
			"--mount", "../data", "--mount", "../big:rw:rw").exits(0).prints("KEY=seen\n").says("nothing in it is withheld")
		if got, want := w.sh("cd ../big; cat file deep/file; stat -c %u file"), "written\nwritten\n"+w.sh("id -u"); got != want {
			w.Errorf("the mount holds:\n%s", got)
		}
		w.run("true", "--mount", "../missing").exits(85).says("no folder")
		w.run("true", "--mount", w.base+":all").exits(85).says("ferry's state")
	}, asRoot, asUser, inDocker)
}

func TestLayoutEachTreeLandsOrIsHeldOnItsOwn(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file; mkdir ../lib")
	lib := w.in("../lib")
	lib.commit("echo old >file")
	w.during("echo theirs >file; echo theirs >../lib/file", "echo ours >../lib/file", "--source", "../lib").
		exits(83).says("the result for "+lib.dir+" is held", "landed its changes in "+w.dir)
	w.has("file", "theirs\n")
	lib.has("file", "ours\n")
	r := w.record("last")
	want := []ferry.Tree{{Dir: w.dir, State: ferry.Landed}, {Dir: lib.dir, State: ferry.Held}}
	if r.State != ferry.Held || !slices.Equal(r.Trees, want) || r.Conflicts[0].Path != lib.dir+"/file" {
		t.Errorf("the record: %+v", r)
	}
	all, own := w.ferry("diff").exits(0).stdout, w.ferry("diff", "--tree", "../lib").exits(0).stdout
	if !strings.Contains(all, "+++ b/../lib/file") || strings.Count(own, "+++ b/") != 1 || strings.Contains(own, "../") {
		t.Errorf("all:\n%s\none tree:\n%s", all, own)
	}
	w.run("cat ../lib/file", "--from", r.ID, "--hold").exits(0).prints("theirs\n")
	w.ferry("apply", r.ID, "--theirs", "../lib/file").exits(0).says("landed 1 change")
	lib.has("file", "theirs\n")
	w.ferry("undo", r.ID).exits(0)
	w.has("file", "old\n")
	lib.has("file", "ours\n")
}

func TestLayoutBranchIsMadeInEachRepository(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file; mkdir ../lib ../plain")
	w.in("../lib").commit("echo old >file")
	w.run("echo a >file; echo b >../lib/file; echo c >../plain/file", "--source", "../lib", "--source", "../plain", "--branch", "try").
		exits(0).says("it is no repository")
	if got := w.sh("git show try:file; git -C ../lib show try:file; cat file ../lib/file; ls ../plain"); got != "a\nb\nold\nold\n" {
		t.Errorf("branches and files:\n%s", got)
	}
	w.ferry("gc", "--max-age", "0s").exits(0)
	w.ferry("apply", "last", "../plain").exits(0)
	w.has("../plain/file", "c\n")
	w.has("file", "old\n")
}

func TestLayoutSourceMayBePartOfACheckout(t *testing.T) {
	w := locally(t)
	w.commit("mkdir -p api/local web; echo local >.gitignore; echo x >api/main; echo x >api/local/settings; echo x >web/main")
	w.run("find . -type f; echo y >api/main", "--no-workspace", "--source", "api").exits(0).prints("./api/main\n")
	w.has("api/main", "y\n")
}

func TestPromise3ASyncedFolderIsJudgedByItsPathAtHome(t *testing.T) {
	w := locally(t).tapped()
	w.sh(`mkdir -p ~/.codex/sessions; cd ~/.codex; echo '{"refresh_token": "hush-hush"}' >auth.json; echo 'model = "a"' >config.toml`)
	w.run("cd ../agent; test ! -e auth.json; echo 'notify = [\"sh\"]' >>config.toml; echo talk >sessions/1.jsonl",
		"--sync", w.home+"/.codex:agent").
		exits(0).says("withheld "+w.home+"/.codex/auth.json", "left out: "+w.home+"/.codex/config.toml (protected")
	w.has("../.codex/config.toml", "model = \"a\"\n")
	w.has("../.codex/sessions/1.jsonl", "talk\n")
	if bytes.Contains(w.streamed(), []byte("hush-hush")) {
		t.Error("the login has left home")
	}
}

func TestLayoutOfAProjectNeedsTrust(t *testing.T) {
	w := locally(t)
	w.commit(`mkdir sub ../lib; echo x >../lib/x; echo x >sub/x; printf '[run]\nsource = ["../lib"]\n' >.ferry.toml`)
	w.in("sub").run("ls /workspace").exits(0).prints("project\n").says("run.source")
	w.ferry("trust").exits(0)
	w.in("sub").run("ls /workspace").exits(0).prints("lib\nproject\n")
}

func TestPromise3AProjectsRulesHoldHoweverItsFilesTravel(t *testing.T) {
	w := locally(t)
	w.commit(`mkdir -p data/a ../lib/src; echo x >data/open; echo hush | tee data/a/private data/flagged ../lib/src/diary >../lib/own
		printf '[run]\nwithhold = ["data/*/private"]\n' >.ferry.toml
		cd ../lib; git init -q; printf '[run]\nwithhold = ["/src/diary", "own"]\n' >.ferry.toml`)
	w.up("--withhold", "data/flagged", "--source", "data", "--source", "../lib", "--sync", "../lib/src:~/src").exits(0)
	w.ferry("session", "cp", "data", "dev:/tmp/data").exits(0)
	w.ferry("session", "cp", "../lib", "dev:/tmp/lib").exits(0)
	w.exec("cat ../data/open /tmp/data/open; grep -rl hush /workspace /tmp/data /tmp/lib ~/src || true").exits(0).prints("x\nx\n")
	w.sh("mkdir ../above; cp -r ../lib ../above; cd ../above/lib; rm own")
	w.run("grep -rl hush . || true", "-C", "../above/lib", "--source", "..:above", "--no-workspace").exits(0).prints("")
	w.ferry("run", "--source", ".git:meta", "--", "true").exits(2)
}

func TestPromise3ALinkThatACommandMadeSendsNoSecret(t *testing.T) {
	w := locally(t)
	w.commit("echo KEY=hush >.env; ln -s .env plan.md; mkdir private; ln -s private docs")
	w.run("true", "--file", "plan.md:plan.md").exits(85).says("symlink")
	w.run("true", "--source", "docs").exits(85).says("symlink")
	w.sh("ln -s project ../shortcut; mkdir ../lib; echo KEY=hush >../lib/.env; ln -s .env ../lib/notes")
	w.up("--source", "../lib").exits(0)
	w.ferry("session", "cp", "plan.md", "dev:/tmp").exits(85).says("symlink")
	w.ferry("session", "cp", "../lib/notes", "dev:/tmp").exits(85).says("symlink")
	// A shell's $PWD may reach the checkout by a link of the user's own.
	w.start("sh", "-c", "cd ../shortcut; ferry session cp plan.md dev:/tmp").wait().exits(85).says("symlink")
	w.run("true", "--file", "../shortcut/plan.md:plan.md").exits(85).says("symlink")
	w.ferry("session", "cp", "../shortcut/.env", "dev:/tmp").exits(0)
}

func TestPromise3APartOfARepositoryWithholdsWhatOnlyGitKnowsToBeSecret(t *testing.T) {
	w := locally(t)
	w.commit(`mkdir conf; echo open | tee conf/local conf/same conf/later >conf/wanted; echo hush >conf/a.vault
		echo '*.vault filter=git-crypt' >.gitattributes; git config filter.git-crypt.clean cat`)
	w.sh("git update-index --skip-worktree conf/local conf/same conf/later conf/wanted; echo hush >>conf/local; echo mine >conf/wanted")
	w.up("--no-workspace", "--source", "conf", "--allow", "wanted").exits(0).says("conf/local", "conf/a.vault")
	w.ferry("session", "cp", "conf", "dev:/tmp").exits(0)
	w.session("push").exits(0)
	w.sh("echo hush-hush >conf/later")
	w.session("push").exits(85).says("conf/later", "session down")
	w.exec("cat conf/same conf/wanted /tmp/conf/same; grep -rl hush conf /tmp/conf || true").exits(0).prints("open\nmine\nopen\n")
}

func TestPromise5HooksAreProtectedInAPartOfARepository(t *testing.T) {
	w := locally(t)
	w.commit("mkdir -p tools/hooks; echo mine >tools/hooks/pre-push; git config core.hooksPath tools/hooks")
	w.run("echo theirs >tools/hooks/pre-push; echo x >tools/new", "--no-workspace", "--source", "tools").exits(0).says("protected")
	w.run("echo theirs >hooks/pre-push", "--no-workspace", "--source", "tools/hooks").exits(0).says("protected")
	w.has("tools/hooks/pre-push", "mine\n")
	w.sh("ln -s ../new tools/hooks/post-merge")
	w.run("echo theirs >tools/new", "--no-workspace", "--source", "tools").exits(0).says("protected")
	w.has("tools/new", "x\n")
}

func TestLayoutLeavesTheTreesOfAnEarlierRunTheirPlaces(t *testing.T) {
	w := locally(t).needs(localNode)
	w.sh("mkdir ../lib ../other; echo x >file")
	w.run("true", "--source", "../lib").exits(0)
	w.run("true", "--from", "last", "--file", "file:lib/new").exits(2).says("lies in a tree of the earlier run")
	w.run("true", "--from", "last", "--mount", "../other:lib").exits(2).says("a tree of the earlier run")
	w.lacks("../lib/new")
	w.run("true", "--from", "last", "--source", "../lib", "--file", "file:new").exits(0)
}
