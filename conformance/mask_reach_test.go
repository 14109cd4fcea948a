//go:build linux

package conformance

import (
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

const localSettings = "echo 'url: postgres://app:" + password + "@db/app' >local.yml\n"

func TestPromise3WithNoRemoteAnOldPasswordStaysMasked(t *testing.T) {
	w := locally(t)
	w.commit("echo 'url: postgres://app:hunter2-go@db/app' >local.yml; echo 'password: hunter' >secrets.yaml")
	w.commit("echo 1 >file")
	for _, history := range []string{"full", "1", "none"} {
		w.masks([]string{"local.yml"}, "--history", history)
		w.withholds([]string{"secrets.yaml"}, "--history", history)
	}
}

func TestPromise3AKnownValueIsMaskedInAllThatIsNotPushed(t *testing.T) {
	t.Parallel()
	const repeat = "echo " + password + " >notes; git add notes; git commit -qm 'try " + password + "'; git tag -am " + password + " v1\n"
	for name, row := range map[string]struct {
		script string
		flags  []string
	}{
		"a committed secret's": {"echo 'password: " + password + "' >secrets.yaml; git add -A; git commit -qm secret\n" + repeat, nil},
		"a masked file's":      {localSettings + repeat, nil},
		"beside a ref":         {"echo DB_PASSWORD=" + password + " >.env\n" + repeat, []string{"--ref", "HEAD"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := locally(t)
			w.commit("echo .env >.gitignore")
			w.sh(push + row.script)
			w.hides([]string{password}, row.flags...)
		})
	}
}

func TestPromise3AnUnpushedLFSFileIsSearchedForPasswords(t *testing.T) {
	testbed.Program(t, "git-lfs")
	w := locally(t)
	w.commit("git lfs install --local --skip-repo >/dev/null; git lfs track '*.yml' >/dev/null")
	w.sh(push)
	w.commit("echo 'url: postgres://app:hunter2-go@db/app' >local.yml")
	w.masks([]string{"local.yml"})
}

func TestPromise2AWithheldEmptyFileTakesNoOtherWithIt(t *testing.T) {
	w := locally(t)
	w.commit("touch tracked")
	w.sh("mkdir private; touch private/.gitkeep __init__.py; git add private")
	w.run("ls; echo 1 >tracked", "--withhold", "private/").exits(0).prints("__init__.py\nprivate\ntracked\n")
	w.has("tracked", "1\n")
}

func TestPromise4AMovedSecretIsNotPutOnABranchUnasked(t *testing.T) {
	w := locally(t)
	w.commitPlanted(settings)
	w.run("git mv settings.py conf.py", "--branch", "work").exits(83).says("moved a secret")
	w.ferry("apply", "--branch", "work").exits(0).says("put the real value in")
}

func TestPromise4ASessionsCommitGetsBackAValueThatIsPublicByNow(t *testing.T) {
	w := locally(t)
	w.commit("echo 1 >file")
	w.sh(push)
	w.commit("echo 'url: postgres://app:hunter2-go@db/app' >local.yml; seq 9 >>local.yml")
	w.up().exits(0)
	w.exec("echo more >>local.yml; git commit -qam more").exits(0)
	w.sh("git push -q")
	w.session("push").exits(0)
	w.session("pull").exits(0)
	w.sh("git show " + commandsHead + ":local.yml | grep -q hunter2-go; grep -q hunter2-go local.yml; grep -q more local.yml")
}
