//go:build linux

package conformance

import "testing"

func TestAJobWhoseFolderIsGoneSaysSo(t *testing.T) {
	w := locally(t)
	w.commit("mkdir sub; echo 1 >sub/file")
	sub := w.in("sub")
	sub.run("cd ..; rm -r sub", "--hold", "--check", "true").exits(0).says("the check could not be started")
	if code := w.last().CheckExitCode; code == nil || *code != 126 {
		t.Errorf("the check's exit code is %v", code)
	}
	sub.run("true", "--hold", "--setup", "rm -r sub").exits(126).says("the command could not be started")
}
