//go:build linux

package conformance

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// markOf is text that stands nowhere but where a test plants it. It has the
// length and letters of a GitHub token's body.
func markOf(place string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(place)))[:36] }

// planted replaces each <place> in script by its mark, and each <token place> by a token.
func planted(script string) (_ string, places []string) {
	return regexp.MustCompile(`<(token )?[a-z-]+>`).ReplaceAllStringFunc(script, func(match string) string {
		place, isToken := strings.CutPrefix(strings.Trim(match, "<>"), "token ")
		if !slices.Contains(places, place) {
			places = append(places, place)
		}
		if isToken {
			return "gh" + "p_" + markOf(place)
		}
		return markOf(place)
	}), places
}

func (w *world) plant(script string) (places []string) {
	w.Helper()
	script, places = planted(script)
	w.sh(script)
	return places
}

// readAll prints all that a command can read of what ferry has brought, less binDir.
const readAll = `
tar -cf - --exclude='ferry-bin*' /workspace /.ferry/history /.ferry/lent "$HOME" /tmp 2>/dev/null || true; env
for repo in $(find . -name .git -prune); do
	git --git-dir=$repo cat-file --batch-all-objects --batch; git --git-dir=$repo log -p --all
done`

// hidingPlaces has a secret wherever one is known to hide. The marks that start
// with "public" must travel, which shows that the search can find a mark.
const hidingPlaces = `
mkdir ../library; cd ../library; git init -q
echo A=<in-submodule> >.env; echo A=<in-both-repositories> >prod.env; git add -A; git commit -qm first; cd ../project

git init -q; git-crypt init >/dev/null 2>&1; echo 'vault.txt filter=git-crypt' >.gitattributes; echo <decrypted> >vault.txt
mkdir committed deleted renamed merged ignored staged untracked docs; echo ignored/.env >.gitignore
echo <public-committed> >readme; echo password= >skipped.ini; echo password= >assumed.ini; echo 0 >code.py; echo 0 >stashed.py
{ seq 500; echo A=<first-version>; } >committed/.env; seq 500 >docs/delta-base
echo A=<deleted> >deleted/.env; echo A=<token renamed> >renamed/.env
echo A=<once-elsewhere> >docs/old-notes; echo A=<in-both-repositories> >docs/shared
git add -A; git commit -qm first
git rm -q deleted/.env docs/old-notes docs/shared; git mv renamed/.env renamed/settings
{ seq 500; echo A=<second-version>; } >committed/.env
git submodule -q add ../library library; git commit -qam second
git checkout -qb side; echo A=<on-a-branch> >side.env; git add -A; git commit -qm side; git rm -q side.env; git commit -qm gone
git checkout -q main; git merge -q --no-ff --no-commit side 2>/dev/null; echo A=<in-a-merge> >merged/.env; git add -A; git commit -qm merge
git rm -q merged/.env; git commit -qm third; git gc -q --aggressive

echo <token in-a-stash> >stashed.py; git stash -q; echo 1 >stashed.py; git commit -qam fourth; git stash pop -q >/dev/null || true
echo B=1 >>renamed/settings
echo A=<once-elsewhere> >.env; echo A=<ignored> >ignored/.env; cp ignored/.env docs/copy; echo A=<untracked> >untracked/.env
echo A=<staged> >staged/.env; cp staged/.env staged/copy; git add staged; echo A=<staged-then-edited> >staged/.env
echo <token staged-then-removed> >code.py; git add code.py; echo 1 >code.py
echo <token pasted> >notes.txt; echo A=<intended> >meant.env; git add -N meant.env
echo password=<skip-worktree> >skipped.ini; git update-index --skip-worktree skipped.ini
echo password=<assume-unchanged> >assumed.ini; git update-index --assume-unchanged assumed.ini
echo A=<submodule-untracked> >library/local.env; echo <public-untracked> >new; echo <public-staged> >added; git add added; rm added
printf '#!/bin/sh\nTOKEN=<token in-a-hook>\n' >.git/hooks/pre-push
echo A=<linked-hook> >hook.env; ln -s ../../hook.env .git/hooks/post-merge
echo A=<behind-a-link> >../outside; ln -s ../outside link
git remote add a https://user:<https-password>@example.com/a.git; git remote add b https://<https-user>@example.com/b.git
git remote add c ssh://user:<ssh-password>@example.com/c.git; git remote add d 'ftp://example.com/d.git?key=a@<query>'
git config remote.a.pushurl https://u:<push-url>@example.com; git config http.extraHeader 'Authorization: <header>'
git config url.https://u:<instead-of>@example.com.insteadOf x:; git config credential.helper '!echo password=<helper>'
git config branch.main.remote https://u:<branch-remote>@example.com
git -C library remote set-url origin https://u:<submodule-url>@example.com
`

// uncommitted prints the ids of the secrets in hidingPlaces that no commit has.
const uncommitted = `git rev-parse :staged/.env :code.py :3:stashed.py
git hash-object --no-filters ignored/.env untracked/.env staged/.env notes.txt meant.env \
	skipped.ini assumed.ini vault.txt stashed.py library/local.env`

// leaks makes a cold and a warm trip, and returns the places whose marks, and
// the ids that, are found in each of the stream, the node and the sandbox.
func (w *world) leaks(places []string, flags ...string) map[string][]string {
	w.Helper()
	ids, inside := strings.Fields(w.sh(uncommitted)), ""
	for range 2 {
		o := w.run(readAll, flags...).exits(0)
		inside += o.stdout + o.stderr + w.ferry(append([]string{"plan"}, flags...)...).exits(0).stdout + w.ferry("show").exits(0).stdout
	}
	found := map[string][]string{}
	for where, all := range map[string][]byte{"stream": w.streamed(), "node": w.onNode(), "sandbox": inflated([]byte(inside))} {
		found[where] = []string{}
		for _, place := range places {
			if bytes.Contains(all, []byte(markOf(place))) {
				found[where] = append(found[where], place)
			}
		}
		for _, id := range ids {
			if raw, _ := hex.DecodeString(id); bytes.Contains(all, raw) || bytes.Contains(all, []byte(id[2:])) {
				found[where] = append(found[where], id)
			}
		}
	}
	return found
}

func TestPromise3MarkedSecretsAreFoundNowhere(t *testing.T) {
	t.Parallel()
	testbed.Program(t, "git-crypt")
	testbed.EachGit(t, func(t *testing.T, git testbed.Git) {
		w := locally(t).withGit(git).tapped()
		for where, found := range w.leaks(w.plant(hidingPlaces)) {
			if !slices.Equal(found, []string{"public-committed", "public-untracked", "public-staged"}) {
				t.Errorf("the %s has %q", where, found)
			}
		}
	})
}

func TestTheSearchForMarksFindsThoseThatAreAllowed(t *testing.T) {
	testbed.Program(t, "git-crypt")
	w := locally(t).tapped()
	places := w.plant(hidingPlaces)
	// No flag sends git's config, or what lies outside the checkout.
	marks := places[:slices.Index(places, "behind-a-link")]
	for where, found := range w.leaks(places, "--allow", "*") {
		want := slices.Concat(marks, strings.Fields(w.sh(uncommitted)))
		if where == "sandbox" { // which has no use for the id of an untracked file
			found, want = found[:min(len(found), len(marks))], marks
		}
		if !slices.Equal(found, want) {
			t.Errorf("the %s has\n%q, want\n%q", where, found, want)
		}
	}
}

func TestPromise3AGitFolderUnderAnotherNameStaysHome(t *testing.T) {
	w := locally(t)
	w.plant("git init -q --separate-git-dir=store; echo A=<committed> >.env; git add .env; git commit -qm first")
	w.run("true").exits(0).says("store/ (the repository's own folder")
	w.nodeLacks("committed")
}

func (w *world) nodeLacks(place string) {
	w.Helper()
	if bytes.Contains(w.onNode(), []byte(markOf(place))) {
		w.Errorf("the node has the mark %q", place)
	}
}

// cannotRead wants a run to find a mark nowhere.
func (w *world) cannotRead(place string) {
	w.Helper()
	if bytes.Contains(inflated([]byte(w.run(readAll).exits(0).stdout)), []byte(markOf(place))) {
		w.Errorf("a run can read the mark %q", place)
	}
}

func TestPromise3WhatOneRunIsAllowedNoOtherCanRead(t *testing.T) {
	everywhere(t, func(w *world) {
		w.plant("git init -q; echo A=<committed> >.env; git add -A; git commit -qm first; echo A=<edited> >.env")
		allowed := w.pause("grep -q A= .env; cp .env ~/copy; git show HEAD:.env >/tmp/copy", "--allow", ".env")
		w.cannotRead("committed")
		allowed.wait().exits(0)
		w.cannotRead("committed")
		w.cannotRead("edited")
	})
}

func TestPromise3ChangedRulesTakeEffectOnAWarmNode(t *testing.T) {
	everywhere(t, func(w *world) {
		w.plant("git init -q; echo <committed> >old.sql; git add -A; git commit -qm first; echo <untracked> >new.sql")
		w.run("cp *.sql ~").exits(0)
		if !bytes.Contains(w.onNode(), []byte(markOf("committed"))) {
			w.Fatal("the search does not find what was sent")
		}
		w.sh(`printf '[run]\nwithhold = ["*.sql"]\n' >.ferry.toml`)
		w.cannotRead("committed")
		w.cannotRead("untracked")
		w.collectsUntilGone("committed", "untracked")
	})
}

func TestPromise3BytesThatBecomeASecretLeaveAWarmNode(t *testing.T) {
	w := locally(t)
	w.plant("git init -q; echo A=<committed> >notes; seq 100 >other; git add -A; git commit -qm first; echo A=<untracked> >draft")
	w.run("true").exits(0)
	w.sh("cp notes .env; cp draft prod.env")
	w.cannotRead("committed")
	w.cannotRead("untracked")
	w.collectsUntilGone("committed", "untracked")
}

// collectsUntilGone runs gc more than once if need be: it passes over a store
// while the last run's supervisor is still leaving.
func (w *world) collectsUntilGone(places ...string) {
	w.Helper()
	w.eventually("gc has removed the marks", func() bool {
		w.ferry("gc").exits(0)
		all := w.onNode()
		return !slices.ContainsFunc(places, func(place string) bool { return bytes.Contains(all, []byte(markOf(place))) })
	})
}
