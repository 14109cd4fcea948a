//go:build linux

package conformance

import (
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

// inStored runs script in the checkout of an archive from testdata. Each is a home, a
// checkout and a state folder, and must never be made anew: it stands for what users have on disk.
func inStored(t *testing.T, name, script string) outcome {
	t.Parallel()
	w := newWorld(t, asRoot)
	// Records hold the checkout's path, so it is unpacked where it was made, in a mount namespace of its own.
	w.wrapper = []string{testbed.Program(t, "unshare"), "--mount"}
	const unpack = `exec 3<"$0"; mount -t tmpfs tmpfs /mnt; tar -xz -C /mnt <&3; cd /mnt/project`
	return w.with("HOME=/mnt/home", "FERRY_HOME=/mnt/state").start("sh", "-ec", unpack+script, w.inRepository("testdata/"+name)).wait().
		exits(0)
}

// The archive has a landed run, two held ones, and one whose result waits on its node.
func TestStateOfFormat1OpensWhole(t *testing.T) {
	inStored(t, "format-1.tar.gz", `
		ferry ls | awk 'NR > 1 { print $2, $3 }'
		ferry logs waiting
		ferry wait waiting || echo "exit $?"
		ferry diff held | grep '^+held'
		ferry undo landed
		ferry apply chained
		cat untracked waited more odd*; head -1 text
		git log -1 --format=%s $(git for-each-ref --format='%(refname)' 'refs/ferry/*/head')
		ferry gc >/dev/null
		ferry run -- sh -c 'echo $TRUSTED; git log --format=%s; test ! -e prod.env'`).
		prints("waiting finished\nchained held\nheld held\nlanded landed\noutput\nexit 3\n+held\ndraft\nwaited\nchained\nx\nheld\n" +
			"inside\nyes\nfirst\n")
}

// The archive has a held run of three trees, two attempts, a capture, and a session
// that was pulled from and pushed to before its machine went down.
func TestSessionsTreesAndAttemptsOfFormat1OpenWhole(t *testing.T) {
	inStored(t, "format-1-sessions.tar.gz", `
		echo later >/mnt/boot; mount --bind /mnt/boot /proc/sys/kernel/random/boot_id
		ferry traffic captured | grep -o 'GET [^ ]*'
		ferry apply trees
		ferry show try-1 --json | grep -o '"check_exit_code": *1'
		ferry apply try-2
		ferry undo "$(ferry ls | awk '/a pull from/ { print $1 }')"
		ferry session down dev || echo "exit $?"
		ferry apply dev
		cat mine ../lib/file ~/notes/note tried file unpulled`).
		prints("GET http://blocked.example/path\n\"check_exit_code\": 1\nexit 83\ntrees\ntrees\ntrees\nattempt 2\nold\npushed\n")
}
