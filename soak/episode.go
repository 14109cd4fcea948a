//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ferry/ferry/internal/testbed/enginebed"
)

// A place is where runs go.
type place string

const (
	locally  place = "local"
	overSSH  place = "ssh"
	inDocker place = "docker"
)

// A kind is one way to use ferry.
type kind struct {
	name string
	act  func(*episode)
}

const attemptCount = 3

var (
	attached = kind{"attached", func(e *episode) { e.run(e.code) }}
	kinds    = []kind{
		attached, attached, attached,
		{"detached", func(e *episode) { _ = e.run(0, "-d") && e.step(e.code, "wait", e.name) }},
		{"detached", func(e *episode) { _ = e.run(0, "-d") && e.step(e.code, "attach", e.name) }},
		{"held", func(e *episode) { _ = e.run(e.code, "--hold") && e.step(0, "apply", e.name) }},
		{"held", func(e *episode) {
			_ = e.run(e.code, "--hold") && e.step(0, "apply", e.name) && e.step(0, "undo", e.name) && e.step(0, "apply", e.name)
		}},
		{"session", (*episode).session},
		{"attempts", func(e *episode) { e.run(anyCode, "-n", fmt.Sprint(attemptCount)) }},
	}
)

// anyCode is the expected exit code of a verb whose exit code the soak does not check.
const anyCode = -2

// An episode is one run, from its first command until its result is home. The seed and its number decide all about it.
type episode struct {
	*lane
	number int
	name   string
	place  place
	kind   kind
	fault  fault
	// damage is done before the run, and ruleEdit by its commands.
	damage   damage
	ruleEdit ruleEdit
	// moment is when the fault strikes, as a fraction of the time that such a run takes.
	moment float64
	// witnessed says that the witness folder is mounted. Some runs go without, since a mount takes a run off its
	// fastest path.
	witnessed bool
	// code, size and pause are the command's exit code, the KiB that it writes, and the seconds that it lingers.
	code, size int
	pause      float64

	client atomic.Pointer[os.Process]
	struck bool
	// steps lists every call of ferry. surprises lists those that ended with another code than they would without
	// a fault.
	steps, surprises []outcome
	// patches holds the diffs of the attempts that were not landed.
	patches string
}

func newEpisode(l *lane, number int) *episode {
	random := rand.New(rand.NewPCG(*seed, uint64(number)))
	return &episode{
		lane: l, number: number, name: fmt.Sprintf("run%04d", number),
		place: pick(random, locally, locally, overSSH, overSSH, inDocker), kind: pick(random, kinds...), fault: pick(random, faults...),
		moment: random.Float64(), witnessed: random.IntN(4) > 0,
		code: pick(random, 0, 0, 3), size: pick(random, 1, 1, 64, 64, 2048), pause: pick(random, 0, 0.03, 0.1),
		damage: pick(random, damages...), ruleEdit: pick(random, ruleEdits...),
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (e *episode) category() string { return string(e.place) + " " + e.kind.name }

func (e *episode) String() string {
	return fmt.Sprintf("%s (%s, %s, %s, %s)", e.name, e.category(), e.fault.name, e.damage.name, e.ruleEdit.name)
}

func (e *episode) fail(format string, args ...any) {
	var story strings.Builder
	for _, step := range e.steps {
		story.WriteString("\n" + step.String())
	}
	e.find("%s of user %d: %s%s", e, e.uid, fmt.Sprintf(format, args...), strings.ReplaceAll(story.String(), "\n", "\n    "))
}

func (e *episode) ferry(args ...string) outcome {
	o := e.call(&e.client, append([]string{"ferry"}, args...)...)
	e.steps = append(e.steps, o)
	return o
}

// step reports whether ferry ended with that code.
func (e *episode) step(code int, args ...string) bool {
	o := e.ferry(args...)
	if o.code != code && code != anyCode {
		e.surprises = append(e.surprises, o)
	}
	return o.code == code
}

func (e *episode) flags() []string {
	flags := map[place][]string{
		locally:  {"--on=local"},
		overSSH:  {"--on=far"},
		inDocker: {"--on=local", "--sandbox=docker", "--image=" + string(enginebed.Busybox)},
	}[e.place]
	if e.witnessed {
		flags = append(flags, "--mount="+e.witness+":witness:rw")
	}
	return flags
}

// script writes a token, made of $0 and the attempt's number, to out/ and the journal, and then to the witness
// folder and stdout. Its other arguments are those that command lists.
const script = `t=$0${FERRY_ATTEMPT:+-$FERRY_ATTEMPT} w=/workspace/witness
test ! -d $w || echo >>$w/$t.started
test "$(cat src/*/* | md5sum)" = "$7" || { echo src/ is not as it was sent >&2; exit 99; }
test -z "$5" || { mkdir -p $(dirname out/$t.d/$6); echo "$5" >out/$t.d/.gitignore; echo $t >out/$t.d/$6; }
head -c $(($2 * 1024)) /dev/urandom | tee cache >blob$4
echo $t >>out/$t; echo $t >>journal$4
test ! -d $w || echo >>$w/$t.wrote
echo wrote $t.; sleep $3; exit $1`

// command returns the arguments that run script. suffix keeps its files apart from those of the episode's other
// commands.
func (e *episode) command(suffix string) []string {
	return []string{
		"--", "sh", "-ec", script, e.name + suffix, fmt.Sprint(e.code), fmt.Sprint(e.size), fmt.Sprint(e.pause), suffix,
		e.ruleEdit.rule, e.ruleEdit.file, e.digest,
	}
}

// run also edits at home, at about the time of the snapshot.
func (e *episode) run(code int, flags ...string) bool {
	edited := make(chan struct{})
	go func() {
		defer close(edited)
		e.edit("mine", e.name)
	}()
	defer func() { <-edited }()
	return e.step(code, slices.Concat([]string{"run", "--name", e.name}, e.flags(), flags, e.command(""))...)
}

func (e *episode) session() {
	verb := func(code int, verb string, args ...string) bool {
		return e.step(code, append([]string{"session", verb, e.name}, args...)...)
	}
	up := verb(0, "up", e.flags()...) && verb(e.code, "exec", e.command("-1")...)
	e.edit("mine", e.name)
	_ = up && verb(0, "push") && verb(0, "exec", "--", "grep", "-qx", e.name, "mine") &&
		verb(0, "pull") && verb(e.code, "exec", e.command("-2")...) && verb(0, "down")
}
