//go:build linux

package namespaces

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/testbed"
)

// privateFolder holds files that only their owner may read: the test's user, or for root, owner.
func privateFolder(t *testing.T, owner int, names ...string) string {
	dir := tempDir(t)
	for _, name := range names {
		testbed.Write(t, dir, map[string]string{name: name})
	}
	must(t, filepath.Walk(dir, func(path string, info os.FileInfo, _ error) error {
		if os.Geteuid() == 0 {
			must(t, os.Chown(path, owner, owner))
		}
		return os.Chmod(path, info.Mode()&0o700)
	}))
	return dir
}

func readOnly(source, target string) sandbox.Bind {
	return sandbox.Bind{Source: source, Target: target}
}

func writable(source, target string) sandbox.Bind {
	return sandbox.Bind{Source: source, Target: target, Writable: true}
}

func TestLayoutIsUsableAndKeepsItsOwner(t *testing.T) {
	for _, owner := range []int{0, guestID, ordinaryID} {
		home, config := newHome(t), newConfig(t)
		data, notes := privateFolder(t, owner, "file", ".git/config"), privateFolder(t, owner, "note", "beside")
		config.Shown = tempDir(t)
		config.Layout = []sandbox.Bind{
			writable(data, "/workspace/data"), readOnly(data+"/.git", "/workspace/data/.git"),
			readOnly(notes, "/workspace/notes"), readOnly(notes+"/note", "~/deep/note"), writable(data, "/srv/data"),
		}
		b := start(t, config)
		testbed.Write(t, config.Shown, map[string]string{"late": " late"})
		b.prints(sh("cat data/file data/.git/config notes/beside "+home+"/deep/note "+protocol.ShownDir+"/late"),
			"file.git/configbesidenote late")
		b.prints(sh("mkdir data/new; echo x >data/new/file; ls /srv/data/new"), "file")
		b.refuses("touch data/.git/config", "mv data/.git data/old", "touch notes/new", "echo x >~/deep/note",
			"touch "+protocol.ShownDir+"/new")
		var folder, made syscall.Stat_t
		must(t, errors.Join(syscall.Stat(data, &folder), syscall.Stat(data+"/new/file", &made)))
		if made.Uid != folder.Uid || made.Gid != folder.Gid {
			t.Errorf("a new file belongs to %d:%d, and the folder to %d:%d", made.Uid, made.Gid, folder.Uid, folder.Gid)
		}
		if os.Geteuid() == 0 {
			b.refuses("chmod u+s data/file", "chmod g+s data/file",
				`perl -e 'use Fcntl; sysopen(F, "data/setuid", O_CREAT|O_WRONLY, 04755) or exit 1'`)
			b.prints(sh("chmod 755 data/file"), "")
		}
	}
}

func TestPromise5ALayoutShowsNothingHidden(t *testing.T) {
	config, data, private := newConfig(t), privateFolder(t, 0, "file", "state/key"), privateFolder(t, 0, "key")
	// An earlier command may have made this link.
	must(t, os.Symlink(private, data+"/.agents"))
	config.Hide = append(config.Hide, data+"/state")
	config.Layout = []sandbox.Bind{writable(data, "/workspace/data"), readOnly(data+"/.agents", "/workspace/data/.agents")}
	b := start(t, config)
	b.prints(sh("cat data/file"), "file")
	b.refuses("cat data/state/key", "cat data/.agents/key", "rm data/.agents")
	if to, err := os.Readlink(data + "/.agents"); to != private {
		t.Errorf("the user's link leads to %q (%v)", to, err)
	}
}

func TestALayoutThatCannotBeIsRefused(t *testing.T) {
	dir := tempDir(t)
	for bind, want := range map[sandbox.Bind]string{
		readOnly(dir+"/absent", "/workspace/x"): "the node has no", readOnly("/proc", "/workspace/x"): "never shown",
		readOnly(dir, "/.ferry/x"):  "sandbox's own",
		writable(dir, "/workspace"): "sandbox's own",
		readOnly(dir, "x"):          "sandbox's own",
	} {
		config := newConfig(t)
		config.Layout = []sandbox.Bind{bind}
		if _, err := startUnlimited(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", bind, err, want)
		}
	}
}
