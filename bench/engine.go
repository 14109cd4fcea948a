//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/testbed/enginebed"
)

func init() {
	register(suite{name: "containers", title: "Containers, with Docker", rank: 50, measure: containers})
}

const benchImage = string(enginebed.Busybox)

// startDocker starts an engine that has benchImage, and points the lab's commands at it.
func (l *lab) startDocker() *enginebed.Engine {
	need(enginebed.Check(enginebed.Options{}))
	bed, err := enginebed.Start(enginebed.Options{})
	must(err)
	l.cleanup(func() { must(bed.Close()) })
	must(bed.Image(enginebed.Busybox))
	l.env = append(l.env, bed.Env(0)...)
	return bed
}

func containers(l *lab) {
	bed := l.startDocker()
	l.env = append(l.env, "FERRY_SANDBOX=docker", "FERRY_IMAGE="+benchImage)
	bare := l.command(l.dir, "docker", "run", "--rm", benchImage, "true")
	const barePeer = "`docker run --rm IMAGE true`"

	t := medians(l.rounds, l.firstTripOf100, bare)
	l.versus("100 files never sent before, in a new container and back", t[0], t[1], barePeer, 1.5)

	tree := l.goroot()
	t = race(1, 1, 0, l.warmTrip(tree), l.copyInAndOut(tree)) // the first trip fills the workspace
	warm := medians(l.rounds, l.warmTrip(tree))[0]
	l.faster("GOROOT, warm, in a new container and back", warm, t[1], "`docker create`, `cp`, `start`, `cp`", 4)

	l.cachedBuild(tree)
	l.execInSession()

	l.env = append(l.env, "FERRY_HOME="+bed.Unseen+"/state")
	t = medians(l.rounds, l.warmTrip(l.generated(100)), bare)
	l.versus("100 files, warm, by a volume", t[0], t[1], barePeer, 0)
}

// cachedBuild compares a trip whose image has been built before with one that names the same image.
func (l *lab) cachedBuild(tree string) {
	l.write(tree+"/Dockerfile", "FROM "+benchImage+"\nCOPY VERSION /\nRUN cp /VERSION /built\n")
	build := l.warmTrip(tree, "--build", "Dockerfile")
	build() // this one builds, and fills the workspace
	image, _ := l.run(l.dir, "docker", "images", "--format", "{{.Repository}}:{{.Tag}}", protocol.ProjectImage)
	t := medians(3*l.rounds, build, l.warmTrip(tree, "--image", strings.TrimSpace(image)))
	l.versus("GOROOT, warm, with `--build` and its image cached", t[0], t[1], "the same with `--image`", 1.1)
}

// faster adds a row that says how many times as fast as a peer ferry is. goal is the least that factor should be.
func (l *lab) faster(measure string, ferry, other time.Duration, peer string, goal float64) {
	r := ratio(other, ferry)
	l.row(measure, ms(ferry), ms(other)+" "+peer, fmt.Sprintf("%.1f× as fast", r), fmt.Sprintf("at least %g×", goal), r >= goal)
}

// firstTripOf100 times a checkout that the node knows nothing of.
func (l *lab) firstTripOf100() time.Duration {
	name := l.newName("small")
	tree := l.path(name)
	for i := range 98 {
		l.write(fmt.Sprintf("%s/part-%d/file-%d.txt", tree, i/16, i), strings.Repeat(fmt.Sprintln(name, i), 64))
	}
	l.shell(tree, commitLoose)
	return l.warmTrip(tree)()
}

// copyInAndOut is the same trip by Docker alone. Its clean-up is not timed.
func (l *lab) copyInAndOut(tree string) func() time.Duration {
	return func() time.Duration {
		name := l.newName("copy")
		_, took := l.shell(tree, fmt.Sprintf(`docker create --name %s --workdir /work %s sh -c '%s'
			docker cp . %[1]s:/work; docker start --attach %[1]s; docker cp %[1]s:/work %[4]q`, name, benchImage, warmScript, l.path(name)))
		l.run(l.dir, "docker", "rm", name)
		must(os.RemoveAll(l.path(name)))
		return took
	}
}

func (l *lab) execInSession() {
	tree := l.generated(100)
	l.run(tree, l.ferry, "session", "up", "bench")
	defer l.run(tree, l.ferry, "session", "down", "bench")
	l.run(tree, "docker", "run", "--detach", "--name", "standing", benchImage, "sleep", "1000")
	t := medians(3*l.rounds, l.command(tree, l.ferry, "session", "exec", "bench", "--", "true"),
		l.command(tree, "docker", "exec", "standing", "true"))
	l.faster("`session exec` of `true`", t[0], t[1], "`docker exec`", 3)
}
