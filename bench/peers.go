//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// A peer is a way to get a tree to the node, with the best settings known for it.
type peer struct {
	// detail says how its first trip differs from ferry's.
	name, detail string
	// offline says that the peer does not use SSH, so any traffic meanwhile is only the others' keep-alives.
	offline bool
	// first copies a tree to a node that has nothing, and says where the files are.
	first func(tree string) (copied string, took time.Duration)
	// warm, if the peer has one, goes on from the last first: it brings the copy
	// up to date, runs warmScript there, and brings its edit back.
	warm func(tree string) time.Duration
}

func (l *lab) ferryPeer(node *sshNode) peer {
	return peer{
		name:  "ferry",
		first: func(tree string) (string, time.Duration) { return l.firstTrip(node, tree) },
		warm: func(tree string) time.Duration {
			_, took := l.trip(tree, warmScript)
			return took
		},
	}
}

// scripted is a peer made of shell scripts, in which $SSH reaches the node and
// $COPY names the copy's folder there.
func (l *lab) scripted(node *sshNode, name, detail, first, warm string) peer {
	var folder string
	run := func(tree, script string) time.Duration {
		variables := fmt.Sprintf("SSH=%q COPY=%q SCRATCH=%q SCRIPT=%q\n", node.ssh, folder, l.path(folder), warmScript)
		_, took := l.shell(tree, variables+script)
		return took
	}
	p := peer{name: name, detail: detail, first: func(tree string) (string, time.Duration) {
		folder = l.newName("copy")
		run(tree, `mkdir "$SCRATCH"; $SSH node mkdir $COPY; sync`)
		node.traffic()
		return filepath.Join(node.Home, folder), run(tree, first)
	}}
	if warm != "" {
		p.warm = func(tree string) time.Duration { return run(tree, warm) }
	}
	return p
}

// On loopback, rsync is fastest with whole files and no compression.
const rsync = `rsync -a --whole-file --no-o --no-g --delete -e "$SSH"`

// gitPush commits the working tree by a copy of the index, which spares hashing,
// and keeps the new objects out of the tree's repository.
const gitPush = `export GIT_INDEX_FILE=$SCRATCH/index GIT_SSH_COMMAND=$SSH GIT_SSH_VARIANT=ssh
export GIT_OBJECT_DIRECTORY=$SCRATCH GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects
cp -p .git/index "$GIT_INDEX_FILE"
git add -A
git push -qf node:$COPY "$(git commit-tree -p HEAD -m snapshot "$(git write-tree)")":refs/heads/sent
`

const gitCheckout = `cd $COPY && git -c checkout.workers=0 checkout -qf --detach sent`

// The names of the peers that goals refer to.
const (
	tarZstd     = "tar | zstd"
	gitPipeline = "git pipeline"
	mutagenName = "Mutagen"
)

func (l *lab) peers(node *sshNode) []peer {
	peers := l.sshPeers(node)
	if err := enginebed.Check(enginebed.Options{}); err != nil {
		fmt.Fprintln(os.Stderr, "bench: `docker cp` is left out, since it needs", err)
		return peers
	}
	return append(peers, l.dockerCopy())
}

func (l *lab) sshPeers(node *sshNode) []peer {
	for _, program := range []string{"rsync", "tar", "zstd"} {
		_, err := exec.LookPath(program)
		need(err)
	}
	peers := []peer{
		l.scripted(node, tarZstd, "files only", `tar --exclude=./.git -c . | zstd -1 -T0 | $SSH node "zstd -d | tar -x -C $COPY"`, ""),
		l.scripted(node, "rsync", "", rsync+` ./ node:$COPY/`,
			rsync+` --exclude=/.git ./ node:$COPY/; $SSH node "cd $COPY && $SCRIPT"; `+rsync+` --exclude=/.git node:$COPY/ ./`),
		l.scripted(node, gitPipeline, "", "$SSH node git init -q $COPY\n"+gitPush+`$SSH node "`+gitCheckout+`"`,
			gitPush+`$SSH node "`+gitCheckout+` && $SCRIPT && git add -A && git diff --cached --binary" | git apply`),
	}
	if _, err := exec.LookPath("mutagen"); err == nil {
		peers = append(peers, l.mutagen(node))
	} else {
		fmt.Fprintln(os.Stderr, "bench: Mutagen is left out, since it is not on PATH")
	}
	return peers
}

// dockerCopy copies to a volume, which is faster than a container's own layer.
func (l *lab) dockerCopy() peer {
	engine, err := enginebed.Start(enginebed.Options{})
	must(err)
	l.cleanup(func() { must(engine.Close()) })
	must(engine.Image(enginebed.Busybox))
	return peer{name: "docker cp", detail: "with no SSH", offline: true, first: func(tree string) (string, time.Duration) {
		name := l.newName("copy")
		docker := slices.Concat([]string{"env"}, engine.Env(0), []string{"docker"})
		l.run(tree, append(docker, "create", "--name", name, "--network", "none",
			"-v", name+":/copy", string(enginebed.Busybox), "true")...)
		l.run(tree, "sync")
		_, took := l.run(tree, append(docker, "cp", ".", name+":/copy")...)
		return engine.VolumeDir(name), took
	}}
}

// mutagen does not watch, so that it takes no processor time from the others.
// A flush scans both ends whether it watches or not.
func (l *lab) mutagen(node *sshNode) peer {
	for program, command := range map[string]string{"ssh": node.ssh, "scp": "scp -O" + strings.TrimPrefix(node.ssh, "ssh")} {
		l.write(l.path("wrappers/"+program), "#!/bin/sh\nexec "+command+` "$@"`+"\n")
		must(os.Chmod(l.path("wrappers/"+program), 0o755))
	}
	l.env = append(l.env, "MUTAGEN_SSH_PATH="+l.path("wrappers"))
	const create = "mutagen sync create --name $COPY --watch-mode no-watch --ignore-vcs --symlink-mode posix-raw . node:$COPY; "
	const flush = "mutagen sync flush $COPY; "
	l.cleanup(func() { l.shell(l.dir, "mutagen sync terminate --all; mutagen daemon stop") })
	p := l.scripted(node, mutagenName, "files only", create+flush, flush+`$SSH node "cd $COPY && $SCRIPT"; `+flush)
	// Its daemon starts, and its agent is installed, before any clock runs.
	l.run(l.dir, "mutagen", "daemon", "start")
	p.first(l.generated(100))
	return p
}
