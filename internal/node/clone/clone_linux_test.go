package clone

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/testbed"

	"github.com/ferry/ferry/internal/state"
)

// scene returns a folder in which script has run, and a function that runs more there.
func scene(t *testing.T, script string) (dir string, sh func(string) string) {
	dir = t.TempDir()
	t.Cleanup(func() { _ = state.RemoveAll(dir) })
	sh = func(script string) string {
		t.Helper()
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	sh(script)
	return dir, sh
}

func mustCopy(t *testing.T, job Job) {
	t.Helper()
	if _, err := Copy(t.Context(), job); err != nil {
		t.Fatal(err)
	}
}

func TestACopyIsLikeItsOriginalAndApartFromIt(t *testing.T) {
	dir, sh := scene(t, `mkdir -p from/a/b from/skipped; cd from; echo one >a/b/file; echo two >tool; ln -s /nowhere link; mkfifo pipe
		truncate -s 1G sparse; echo end >>sparse; chmod 4755 tool; touch -hd 2001-02-03T04:05:06.789 a/b/file link a; chmod 555 a/b`)
	mustCopy(t, Job{Root: dir, From: "from", To: dir + "/to", Skip: func(path string) bool { return path == "skipped" }})
	const list = `find . -mindepth 1 ! -name pipe ! -name skipped -printf '%p %y %m %s %T@ %l\n' | sed 's/ 4755 / 755 /' | sort`
	if got, want := sh("cd to; "+list), sh("cd from; "+list); got != want {
		t.Errorf("the copy is\n%swant\n%s", got, want)
	}
	const look = `echo changed >from/a/b/file; cd to; ls; cat a/b/file; tail -c 4 sparse; find . -perm /6000; du -sm . | cut -f1`
	if got, want := sh(look), "a\nlink\nsparse\ntool\none\nend\n1\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoSymlinkIsFollowed(t *testing.T) {
	dir, _ := scene(t, "mkdir -p real/inner; ln -s real link")
	for _, from := range []string{"link", "link/inner"} {
		if _, err := Copy(t.Context(), Job{Root: dir, From: from, To: dir + "/to"}); err == nil || Inode(dir, from) != 0 {
			t.Errorf("%s was followed", from)
		}
	}
}

func TestAnOverlayIsCopiedAsItShows(t *testing.T) {
	dir, sh := scene(t, `mkdir -p base/merged base/replaced upper/merged upper/replaced
		for f in kept edited removed merged/old replaced/old; do echo base >base/$f; done
		for f in edited merged/new replaced/new; do echo upper >upper/$f; done`)
	if err := unix.Setxattr(filepath.Join(dir, "upper/replaced"), opaqueAttribute, []byte("y"), 0); err != nil {
		testbed.Missing(t, "a file system that can hold an overlay: "+err.Error())
	}
	if err := unix.Mknod(filepath.Join(dir, "upper/removed"), unix.S_IFCHR, 0); err != nil {
		testbed.Missing(t, "a file system that can hold an overlay: "+err.Error())
	}
	mustCopy(t, Job{Root: dir, From: "upper", Base: dir + "/base", LinkBase: true, To: dir + "/to"})
	got := sh("cd to; grep -r . | sort; find . -type f -links +1 -o -type c | sort")
	if want := "edited:upper\nkept:base\nmerged/new:upper\nmerged/old:base\nreplaced/new:upper\n./kept\n./merged/old\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	mustCopy(t, Job{Root: dir, From: "upper", Base: dir + "/base", Layer: true, To: dir + "/layer"})
	mustCopy(t, Job{Root: dir, From: "layer", Base: dir + "/base", To: dir + "/again"})
	sh("diff -r to again")
}

func TestOnlyUnchangedFilesAreSharedWithAnEarlierCopy(t *testing.T) {
	dir, sh := scene(t, "mkdir from; echo 1 >from/same; echo 1 >from/edited")
	mustCopy(t, Job{Root: dir, From: "from", To: dir + "/earlier"})
	var since int64
	for first := changeTime(t, dir); since <= first; time.Sleep(time.Millisecond) {
		since = changeTime(t, dir)
	}
	if changed, err := Changes(dir, "from", since); err != nil || changed.Names != 0 {
		t.Errorf("found the changes %v, %v", changed, err)
	}
	sh("echo 2 >from/edited; touch -r earlier/edited from/edited")
	if changed, err := Changes(dir, "from", since); err != nil || changed.Names != 1 {
		t.Errorf("found the changes %v, %v", changed, err)
	}
	mustCopy(t, Job{Root: dir, From: "from", To: dir + "/to", Earlier: dir + "/earlier", Since: since})
	if got := sh("cat to/edited; find to -type f -links +1"); got != "2\nto/same\n" {
		t.Errorf("got %q", got)
	}
}

func changeTime(t *testing.T, dir string) int64 {
	var status unix.Stat_t
	if os.Chmod(dir, 0o700) != nil || unix.Stat(dir, &status) != nil {
		t.Fatal("cannot read the clock")
	}
	return status.Ctim.Nano()
}
