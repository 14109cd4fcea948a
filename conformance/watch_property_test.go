//go:build linux

package conformance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// An editor makes up one side's edits. Each writes a new token. Both sides add to the shared files at any time, to some
// at different ends and to one at the same. Only its own files does a side save by a rename, move or delete, so
// that it knows what it has destroyed.
type editor struct {
	name   string
	random *rand.Rand
	count  int
	// own has the tokens in each of its files, and shared those that it has appended to the others.
	own    map[string][]string
	shared []string
}

// rewrite returns a script that passes a file through sed. It keeps the file open meanwhile, so that it overwrites no edit unseen.
func rewrite(path, program string) string {
	return fmt.Sprintf(`exec 3<>%s; text=$(sed '%s' <&3); echo "$text" >/dev/fd/3; exec 3>&-`, path, program)
}

func (e *editor) next() (script string) {
	e.count++
	token := fmt.Sprintf("token-%s-%d", e.name, e.count)
	fresh := fmt.Sprintf("d%d/e%d/%s-%d", e.random.IntN(2), e.random.IntN(2), e.name, e.count)
	makeFolder := "mkdir -p " + fresh[:5] + "; "
	paths := slices.Sorted(maps.Keys(e.own))
	kind := e.random.IntN(10)
	if kind < 3 {
		e.shared = append(e.shared, token)
		if e.name == "user" && kind > 0 {
			return rewrite(fmt.Sprint("shared-", kind), "1i "+token)
		}
		return fmt.Sprintf("echo %s >>shared-%d", token, kind)
	}
	if kind < 5 || len(paths) == 0 {
		e.own[fresh] = []string{token}
		return makeFolder + fmt.Sprintf("echo %s >%s", token, fresh)
	}
	path := paths[e.random.IntN(len(paths))]
	tokens := append(e.own[path], token)
	delete(e.own, path)
	switch kind {
	case 5:
		return "rm " + path
	case 6:
		e.own[fresh] = tokens
		return makeFolder + fmt.Sprintf("mv %s %s; echo %s >>%[2]s", path, fresh, token)
	case 7:
		script = "(cat %[1]s; echo %[2]s) >%[1]s.new; mv %[1]s.new %[1]s"
	case 8:
		script = "mv %[1]s %[1]s~; (cat %[1]s~; echo %[2]s) >%[1]s; rm %[1]s~"
	default:
		script = "echo %[2]s >>%[1]s"
	}
	e.own[path] = tokens
	return fmt.Sprintf(script, path, token)
}

func (e *editor) tokens() []string {
	return slices.Concat(append(slices.Collect(maps.Values(e.own)), e.shared)...)
}

const listTokens = "grep -rsHo --exclude-dir='.*' 'token-.*' * | LC_ALL=C sort"

// listedTokens returns the tokens in the output of listTokens, sorted, each as often as it is there.
func listedTokens(listing string) (tokens []string) {
	for line := range strings.FieldsSeq(listing) {
		tokens = append(tokens, line[strings.LastIndexByte(line, ':')+1:])
	}
	return slices.Sorted(slices.Values(tokens))
}

// FERRY_TEST_SEEDS=FROM-TO tries other seeds.
func TestPromise4AWatchLosesNothingWhileBothSidesEditAndTheLinkIsCut(t *testing.T) {
	t.Parallel()
	eachSeed(t, "1-2", func(t *testing.T, seed uint64) {
		w := fleetWorld(t)
		w.commit("for n in 0 1 2; do seq 3 >shared-$n; done")
		node := w.newNode("far")
		random := rand.New(rand.NewPCG(seed, 0))
		user := &editor{name: "user", random: random, own: map[string][]string{}}
		agent := &editor{name: "agent", random: random, own: map[string][]string{}}
		run := w.startShellRun()
		watch := w.watch("job")
		editBoth := func(count int) {
			var inside, atHome string
			for range count {
				inside += fmt.Sprintf("%s; sleep 0.0%d\n", agent.next(), random.IntN(3))
				atHome += fmt.Sprintf("%s; sleep 0.0%d\n", user.next(), random.IntN(3))
			}
			run.do("wait; (" + inside + ") &")
			connections := node.Accepted()
			switch random.IntN(4) {
			case 0:
				node.SetMode(sshbed.Refuse)
				node.Cut()
			default:
				node.CutAfter(random.Int64N(8000))
			}
			w.sh(atHome)
			node.SetMode(sshbed.Pass)
			if node.Accepted() == connections {
				node.Cut()
			}
		}
		for range 4 {
			editBoth(12)
		}
		node.CutAfter(-1)
		run.do("wait")

		// The user settles each conflict by keeping the lines of both sides.
		settled := ""
		w.eventually("both sides are alike", func() bool {
			if held := watch.heldAs(); held != settled && w.ferry("apply", "--markers", held).code == 0 {
				settled = held
				w.sh("for f in $(grep -l '^<<<' shared-*); do " + rewrite("$f", "/^[<=>|]/d") + "; done")
			}
			return w.sh(listTokens) == run.do(listTokens)
		})
		want := slices.Sorted(slices.Values(slices.Concat(user.tokens(), agent.tokens())))
		if got := slices.Compact(listedTokens(w.sh(listTokens))); !slices.Equal(got, want) {
			t.Fatalf("the checkout has\n%s\nwant\n%s", got, want)
		}
		ended := watch.interrupt().exits(0)
		w.untouched(func() { run.wait().exits(0).says("changed nothing") })

		_, hint, _ := strings.Cut(ended.stderr, "`ferry undo ")
		w.ferry("undo", "--markers", hint[:12]).exits(0)
		left := listedTokens(w.sh(listTokens))
		for _, token := range user.tokens() {
			if !slices.Contains(left, token) {
				t.Errorf("the undo took the user's %s", token)
			}
		}
		for path := range agent.own {
			w.lacks(path)
		}
	})
}
