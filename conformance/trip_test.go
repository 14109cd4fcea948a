//go:build linux

package conformance

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry"
)

const dirtyCheckout = `
echo one >staged; echo one >edited; echo one >deleted; echo '*.log' >.gitignore; mkdir sub; echo deep >sub/file
git add -A; git commit -qm first
echo stashed >edited; git stash -q
echo two >staged; git add staged; echo two >edited; rm deleted; echo new >untracked; echo noise >debug.log`

func TestEditsComeHomeUncommitted(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("echo old >kept; echo old >edited; echo old >gone")
		w.run("echo new >edited; rm gone; mkdir dir; echo new >dir/added; chmod +x kept; ln -s edited link").
			exits(0).says("landed 5 changes")
		if got, want := w.sh("git status --porcelain"), " M edited\n D gone\n M kept\n?? dir/\n?? link\n"; got != want {
			w.Errorf("status:\n%s", got)
		}
		w.has("link", "new\n")
		want := []ferry.Change{
			{Path: "dir/added", Kind: ferry.Added}, {Path: "edited", Kind: ferry.Modified}, {Path: "gone", Kind: ferry.Deleted},
			{Path: "kept", Kind: ferry.Modified}, {Path: "link", Kind: ferry.Added},
		}
		if diff := cmp.Diff(want, w.record("last").Changes); diff != "" {
			w.Error(diff)
		}
	}, short, inDocker, inDockerAsRoot, inRootlessDocker, inDockerOverSSH, onVolume, inPodman, inRootlessPodman, inPod)
}

func TestPromise1SendingChangesNothing(t *testing.T) {
	everywhere(t, func(w *world) {
		w.sh("git init -q" + dirtyCheckout + "; touch sub/file")
		w.untouched(func() {
			w.run("git status >/dev/null; git stash list").exits(0).says("changed nothing")
			w.run("git add -A; git commit -qm inside; git config user.name Other; echo x >edited", "--hold").exits(0)
			w.ferry("diff").exits(0)
			w.ferry("plan").exits(0)
		})
	}, short, inDocker)
}

func TestPromise2WhatRunsIsWhatYouHave(t *testing.T) {
	everywhere(t, func(w *world) {
		w.sh("git init -q" + dirtyCheckout)
		const look = "git status; git log --decorate; git diff; git diff --cached; " +
			"git ls-files -co --exclude-standard | xargs cat 2>&1 || true"
		for range 2 { // in a new workspace, and in one that is used again
			w.run(look).exits(0).prints(w.sh(look))
		}
		w.run("test ! -e debug.log").exits(0)
	}, short, inDocker, inDockerAsRoot, inRootlessDocker, onVolume, inPodman, inRootlessPodman, inPod)
}

func TestTheCommandStartsInTheUsersFolder(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("mkdir -p a/b ignored; touch a/b/file ignored/file; echo ignored >.gitignore")
		w.in("a/b").run("pwd; echo x >new").exits(0).prints("/workspace/project/a/b\n")
		w.has("a/b/new", "x\n")
		w.in("..").ferry("run", "-C", "project/ignored", "--", "sh", "-c", "pwd; ls").exits(0).prints("/workspace/project/ignored\n")
	})
}

func TestARepositoryMadeInsideKnowsTheUser(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("")
		w.run("test -d .git/hooks; git init -q /tmp/new; cd /tmp/new; git commit -q --allow-empty -m x; git log --format='%an %D'").
			exits(0).prints("Test HEAD -> main\n")
	})
}

func TestAToolsFolderMadeInAPlainFolderIsNamedOnce(t *testing.T) {
	w := locally(t)
	w.run("mkdir target __pycache__; touch target/out __pycache__/x").exits(0).says("left out: target/")
	w.lacks("target")
	if again := w.run("test -e target/out", "-q").exits(0); again.stderr != "" {
		t.Errorf("the second run said %q", again.stderr)
	}
}

func TestNoWorkspaceSendsNothing(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("touch file")
		w.untouched(func() {
			for range 2 {
				w.run("pwd; ls -A; touch made", "--no-workspace").exits(0).prints("/workspace\n")
			}
		})
	})
}

func TestWithNoTreeWhatIsWrittenIsKept(t *testing.T) {
	on(t, func(w *world) {
		w.commit("")
		wantKept := func(run, content string) {
			w.Helper()
			left := w.record(run).LeftOut
			if len(left) != 1 || left[0].Path != "/workspace/out" {
				w.Fatalf("left out: %v", left)
			}
			_, archive, _ := strings.Cut(left[0].Reason, "tar file ")
			w.start("tar", "-xOf", archive, "out/report").wait().exits(0).prints(content)
		}
		w.run("mkdir out; echo run >out/report", "--no-workspace", "--name", "bare").exits(0).says("left out: /workspace/out")
		wantKept("bare", "run\n")

		w.ferry("session", "up", "dev", "--no-workspace").exits(0)
		w.ferry("session", "exec", "dev", "--", "sh", "-c", "ls -A; mkdir out; echo session >out/report").exits(0).prints("")
		w.ferry("session", "pull", "dev").exits(0).says("/workspace/out", "stays in the session")
		w.ferry("session", "down", "dev").exits(0).says("left out: /workspace/out")
		wantKept("dev", "session\n")
	}, asUser, inPod)
}

func TestAWorkspaceKeepsCachesUntilFresh(t *testing.T) {
	everywhere(t, func(w *world) {
		w.needs(lastingWorkspace)
		w.commit("echo build/ >.gitignore; echo a >same; echo a >other")
		const look = "stat -c %y same; cat build/out ~/cache"
		first := w.run("mkdir build; echo 1 >build/out; echo 2 >~/cache; " + look).exits(0).stdout
		w.lacks("build")
		w.sh("echo b >other")
		w.run(look).exits(0).prints(first)
		w.run("test ! -e build && test ! -e ~/cache", "--fresh").exits(0)
	}, inRootlessPodman)
}

func TestOnlyAllowedVariablesPass(t *testing.T) {
	everywhere(t, func(w *world) {
		w.with("PRIVATE=1", "NAMED=a b", "TERM=vt100").
			run(`echo "${PRIVATE-unset} $NAMED $GIVEN ${ABSENT-unset} $TERM"`, "-e", "NAMED", "-e", "GIVEN=$x;'", "-e", "ABSENT").
			exits(0).prints("unset a b $x;' unset vt100\n")
	}, inRootlessPodman)
}

func TestTheReportHasEveryField(t *testing.T) {
	w := locally(t, short).needs(localNode, builtInSandbox)
	w.commit("touch file")
	path := w.home + "/report.json"
	w.run("echo x >file; exit 3", "--report", path, "-v").exits(3).says("snapshot", "total")
	content, err := os.ReadFile(path)
	w.check(err)
	var report map[string]json.RawMessage
	w.check(json.Unmarshal(content, &report))

	const moment = `"\d{4}-\d\d-\d\dT[^"]+"`
	exactly := regexp.QuoteMeta
	patterns := map[string]string{
		"id":        `"` + w.record("last").ID + `"`,
		"command":   exactly(`["sh","-ec","echo x >file; exit 3"]`),
		"dir":       exactly(`"` + w.dir + `"`),
		"trees":     `\[\{.*\}\]`,
		"node":      `"local"`,
		"sandbox":   `"ns"`,
		"network":   `"enforced"`,
		"state":     `"landed"`,
		"finished":  "true",
		"exit_code": "3",
		"changes":   exactly(`[{"path":"file","kind":"modified"}]`),

		"change_count": "1",

		"started_at": moment, "ended_at": moment,
		"bytes_sent": `[1-9]\d*`, "bytes_received": `[1-9]\d*`,
		"timings_ms": `\{.*"snapshot":[\d.]+.*"total":[\d.]+.*\}`,
	}
	for value, keys := range map[string]string{
		`""`:    "name session from image agent branch",
		"false": "terminal timed_out out_of_memory conversation",
		"null":  "error attempt check_exit_code lines deadline activity usage token_stop node_error",
		"[]": "loosened logins withheld masked skipped conflicts left_out merged marked commits blocked unblock unreached hidden " +
			"allowed revoked output new_branches",
	} {
		for key := range strings.FieldsSeq(keys) {
			patterns[key] = exactly(value)
		}
	}
	// A field that Result gains fails here until it has a pattern.
	wantSame(w, "the keys", slices.Sorted(maps.Keys(report)), slices.Sorted(maps.Keys(patterns)))
	for key, value := range report {
		var compact bytes.Buffer
		w.check(json.Compact(&compact, value))
		if !regexp.MustCompile("^" + patterns[key] + "$").Match(compact.Bytes()) {
			t.Errorf("%s is %s, want %s", key, &compact, patterns[key])
		}
	}
	if quiet := w.run("echo y >file", "-q").exits(0); quiet.stderr != "" {
		t.Errorf("-q printed %q", quiet.stderr)
	}
}

func TestRunsAreFoundByIDPrefixNameOrLast(t *testing.T) {
	w := locally(t, short)
	w.commit("")
	w.run("true", "--name", "first").exits(0)
	w.run("true").exits(0)
	list := decode[[]ferry.Result](w.ferry("ls", "--json"))
	if len(list) != 2 || list[1].Name != "first" {
		t.Fatalf("ls gave %+v", list)
	}
	for ref, want := range map[string]string{"first": list[1].ID, "last": list[0].ID, list[1].ID[:8]: list[1].ID} {
		if got := w.record(ref).ID; got != want {
			t.Errorf("%s is %s, want %s", ref, got, want)
		}
	}
	if table := w.ferry("ls").exits(0).stdout; !strings.Contains(table, list[1].ID+"  first") {
		t.Errorf("ls printed:\n%s", table)
	}
	w.ferry("show", "nothing").exits(2).says(`there is no run "nothing"`)
}

func TestFerryInsideFerryRunsInPlace(t *testing.T) {
	everywhere(t, func(w *world) {
		w.commit("cp " + binDir + "/ferry ./ferry; echo ferry >.gitignore")
		// The program holds the prefixes of tokens, which other text may happen to follow.
		send := []string{"--include", "ferry", "--allow", "/ferry"}
		w.run("./ferry run -- sh -c 'echo nested >file; exit 4'", send...).exits(4)
		w.has("file", "nested\n")
		w.run("./ferry run --hold -- touch never", send...).exits(84).says("--hold cannot be honoured")
		w.lacks("never")
	}, inDocker)
}
