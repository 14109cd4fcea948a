//go:build linux

package conformance

import (
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

func TestPromise3APushIsSearchedInLFSAndInWhatOnlyAnotherRemoteHas(t *testing.T) {
	testbed.Program(t, "git-lfs")
	w := locally(t)
	w.commit("git lfs install --local --skip-repo >/dev/null; git lfs track '*.yml' >/dev/null; touch text")
	w, _ = w.with("GIT_LFS_SKIP_PUSH=1").withForge("github.localhost", "") // the mock stores no large files
	w.run(withToken(`echo 'key: <token large>' >new.yml`), "--hold").exits(0)
	w.ferry("pr").exits(85).says("would publish a secret", "new.yml")
	w.run("echo 'key: none' >new.yml", "--hold").exits(0)
	w.ferry("pr").exits(0)

	w.commit(withToken(`echo 'KEY = "<token private>"' >private.py`))
	w.sh("git remote add other http://github.localhost/acme/private.git; git update-ref refs/remotes/other/main HEAD")
	w.run("echo new >text", "--hold").exits(0)
	w.ferry("pr").exits(85).says("would publish a secret", "private.py")
	// A fork may have what its project has.
	w.sh("git remote set-url other http://github.localhost/upstream/project.git")
	w.ferry("pr").exits(0)
}
