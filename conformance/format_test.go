//go:build linux

package conformance

import (
	"path/filepath"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// The archive is a home, a checkout and a state folder as format 1 wrote them,
// with a landed run, two held ones, and one whose result waits on its node. It
// must never be made anew: it stands for what users have on disk.
func TestStateOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	archive, err := filepath.Abs("../testdata/format-1.tar.gz")
	w.check(err)
	// Records hold the checkout's path, so it is unpacked where it was made, in a mount namespace of its own.
	w.wrapper = []string{testbed.Program(t, "unshare"), "--mount"}
	w.with("HOME=/mnt/home", "FERRY_HOME=/mnt/state").start("sh", "-ec", `
		exec 3<"$0"; mount -t tmpfs tmpfs /mnt; tar -xz -C /mnt <&3; cd /mnt/project
		ferry ls | awk 'NR > 1 { print $2, $3 }'
		ferry logs waiting
		ferry wait waiting || echo "exit $?"
		ferry diff held | grep '^+held'
		ferry undo landed
		ferry apply chained
		cat untracked waited more odd*; head -1 text
		git log -1 --format=%s $(git for-each-ref --format='%(refname)' 'refs/ferry/*/head')
		ferry gc >/dev/null
		ferry run -- sh -c 'echo $TRUSTED; git log --format=%s; test ! -e prod.env'`, archive).wait().exits(0).
		prints("waiting finished\nchained held\nheld held\nlanded landed\noutput\nexit 3\n+held\ndraft\nwaited\nchained\nx\nheld\ninside\nyes\nfirst\n")
}
