//go:build linux

package conformance

import (
	"path/filepath"
	"testing"

	"github.com/ferry/ferry"
)

// treeOnNode returns the folder on the node that holds the project.
func (w *world) treeOnNode() string {
	w.Helper()
	found, err := filepath.Glob(w.nodeDir + "/node/*/*/*/*/*/*/root/project")
	if err != nil || len(found) != 1 {
		w.Fatalf("the node has the workspaces %q (%v), want one", found, err)
	}
	return found[0]
}

func TestPromise4DamageToAnIdleWorkspaceIsMendedAndNeverLands(t *testing.T) {
	on(t, func(w *world) {
		w.commit(`mkdir -p dir/deep; echo aaaa | tee file dir/deep/file >script; chmod +x script; ln -s file link; echo '*.log' >.gitignore
			git init -q nested; git -C nested commit -q --allow-empty -m nested`)
		w.sh("echo mine >n; mkdir ~/outside; echo other >~/outside/file")
		const look = `find . -path '*/.git/*' -o -printf '%p %y %m %l\n' | sort; cat n file dir/deep/file script
			find . -type f -links +1; git status --porcelain; git log --format=%s; git -C nested log --format=%s; ls -A ..`
		want := w.run(look).exits(0).stdout
		for _, damage := range []string{
			"rm n",
			"rm -r dir",
			"find . -type f -delete",
			"touch -r file ../time; echo bbbb >file; touch -r ../time file",
			": >dir/deep/file",
			"echo x | tee added dir/deep/added ../beside; mkdir -p new/empty; mkfifo fifo",
			"echo '*' >dir/.gitignore; echo x >dir/hidden; echo added >>.gitignore; echo x >added",
			"chmod -x script; chmod 0 file dir/deep; chmod 777 dir",
			"ln -sf n link; rm file; ln -s n file",
			"rm -r dir; ln -s ~/outside dir",
			"ln -f file script; rm n; mkdir n",
			"rm -r nested/.git .git/refs; echo x >.git/HEAD; : >.git/index; git init -q dir",
			"cd ..; rm -r project",
			"cd ..; rm -r project; ln -s ~/outside project",
			"cd ../..; rm -r root home",
			"cd ../..; rm -rf lent history; echo x | tee lent >history",
			"cd ../..; rm -rf lent/project run layers; ln -s ~/outside lent/project; mkdir -p run/x; echo x >layers",
			"cd ../..; echo x >stat-project; rm root/project/n; echo x >root/project/added",
			"cd ../..; rm stat-project root/project/n; echo x >root/project/added",
		} {
			w.sh("cd " + w.treeOnNode() + "; " + damage)
			w.untouched(func() { w.run(look).exits(0).prints(want) })
			if record := w.record("last"); record.State != ferry.Unchanged || len(record.LeftOut) > 0 {
				w.Errorf("after %q, the run is %s and left out %v", damage, record.State, record.LeftOut)
			}
		}
		w.shows("ls -A ~/outside", "file\n")
	}, asRoot, asUser)
}

func TestPromise2AnIdleWorkspaceThatCannotBeMendedIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t, asRoot)
	root := *w
	w.become(ordinaryUID)
	w.commit("mkdir dir; echo old >dir/file")
	w.run("true").exits(0)
	root.sh("cd " + w.treeOnNode() + "; echo x >dir/added; chown -R 0:0 dir")
	w.run("ls dir; echo new >dir/file").exits(0).prints("file\n")
	w.shows("git status --porcelain", " M dir/file\n")
}

func TestASetUpRunsAgainAfterACleanerHasBeenInTheWorkspace(t *testing.T) {
	w := locally(t).needs(localNode)
	w.commit("echo installed >.gitignore; touch file")
	const setup = "mkdir -p installed; touch installed/a installed/b; echo ran >>~/count"
	w.run("true", "--setup", setup).exits(0)
	w.run("cat ~/count", "--setup", setup).exits(0).prints("ran\n")
	w.sh("cd " + w.treeOnNode() + "; rm file installed/a")
	w.run("ls installed", "--setup", setup).exits(0).prints("a\nb\n")
}
