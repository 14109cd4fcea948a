//go:build linux

package conformance

import "testing"

func TestPromise2AMaskedFileIsCleanAsSoonAsItIsWritten(t *testing.T) {
	w := locally(t)
	w.commitPlanted(settings)
	const look = "git status --porcelain; git add -A; git status --porcelain"
	w.run(look).exits(0).prints("")
	w.run("echo edited >>settings.py", "--hold").exits(0)
	w.run(look).exits(0).prints("")
	w.run("touch settings.py").exits(0)
	w.run(look).exits(0).prints("")
	w.up().exits(0)
	w.exec(look).exits(0).prints("")
	w.sh("echo last = 1 >>settings.py; git commit -qam second")
	w.session("push").exits(0)
	w.exec("tail -n 1 settings.py; " + look).exits(0).prints("last = 1\n")
}
