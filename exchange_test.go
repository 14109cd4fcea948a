//go:build linux

package ferry_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry"
)

var (
	exchangeSeed  = flag.Uint64("exchange-seed", 1, "the seed of the random edits in a session")
	exchangeSteps = flag.Int("exchange-steps", 25, "how many rounds of random edits a session gets")
)

// A leaf is a file or symlink. Its text is one line, so two edits of it never merge.
type leaf struct{ kind, mode, text string }

type leaves map[string]leaf

// listLeaves prints both trees, less what is ignored.
const listLeaves = `cd ..; find one two -type l -printf '%p link - %l\n' -o -type f ! -name '*.log' -printf '%p file %m ' -exec cat {} \;`

func parseLeaves(listing string) leaves {
	found := leaves{}
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		found[fields[0]] = leaf{fields[1], fields[2], fields[3]}
	}
	return found
}

func pick[T comparable](base, onto, from T) (_ T, clean bool) {
	if from == base {
		return onto, true
	}
	return from, onto == base || onto == from
}

// merge takes what from has changed in one tree into onto.
func merge(base, onto, from leaves, tree string) (merged leaves, clean bool) {
	merged, clean = maps.Clone(onto), true
	for _, path := range slices.Concat(slices.Collect(maps.Keys(base)), slices.Collect(maps.Keys(from))) {
		if !strings.HasPrefix(path, tree) {
			continue
		}
		b, o, f := base[path], onto[path], from[path]
		next, ok := pick(b, o, f)
		if b.kind == "file" && o.kind == "file" && f.kind == "file" {
			next.mode, _ = pick(b.mode, o.mode, f.mode)
			next.text, ok = pick(b.text, o.text, f.text)
		}
		if merged[path], clean = next, clean && ok; next == (leaf{}) {
			delete(merged, path)
		}
	}
	for path := range merged {
		for folder := filepath.Dir(path); folder != "."; folder = filepath.Dir(folder) {
			clean = clean && merged[folder] == leaf{}
		}
	}
	return merged, clean
}

// randomEdit clears its own way, so it works whatever stands there.
func randomEdit(random *rand.Rand, inside bool) string {
	path, script := []string{"../one", "../two"}[random.IntN(2)], ""
	for depth := range 1 + random.IntN(3) {
		if depth > 0 {
			script += fmt.Sprintf("test -d %[1]s || { rm -f %[1]s; mkdir %[1]s; }; ", path)
		}
		path += "/" + string(rune('a'+random.IntN(3)))
	}
	edits := []string{
		"rm -rf P", "rm -rf P; echo T >P", "rm -rf P; ln -s T P", "test ! -f P || chmod +x P",
		"test ! -f P || echo T >P", "test ! -f P || echo T >P", "test ! -e P || { rm -rf P2; mv P P2; }",
	}
	if inside {
		edits = append(edits, "echo T >P.log")
	}
	return script + strings.NewReplacer("P", path, "T", fmt.Sprint("t", random.Uint32())).Replace(edits[random.IntN(len(edits))]) + "\n"
}

// A model knows what a session and its two trees at home last had in common.
type model struct {
	*bench
	base, home, inside leaves
	// held is the last pull, if that has not landed, with the two sides that it compared.
	held             string
	heldBase, pulled leaves
}

func (m *model) look() (home, inside leaves) {
	return parseLeaves(m.here(listLeaves)), parseLeaves(m.there(listLeaves))
}

func (m *model) push() {
	pushed, err := m.Push(m.t.Context())
	if want, clean := merge(m.base, m.inside, m.home, ""); err == nil && clean {
		m.base, m.inside = m.home, want
	} else if m.wantHeld(err); clean && !m.aboutFolders(pushed.Conflicts) && !strings.Contains(err.Error(), "ignored files") {
		m.t.Fatalf("no conflict was due: %v", err)
	}
}

func (m *model) wantHeld(err error) {
	if failure, ok := errors.AsType[*ferry.Error](err); !ok || failure.Code != ferry.CodeHeld {
		m.t.Fatalf("a conflict was due: %v", err)
	}
}

// aboutFolders excuses the conflicts with empty folders and ignored files, which the model does not see.
func (m *model) aboutFolders(conflicts []ferry.Note) bool {
	return slices.ContainsFunc(conflicts, func(n ferry.Note) bool { return strings.Contains(n.Reason, "folder") })
}

// landed checks a landing of the held pull, tree by tree.
func (m *model) landed(r *ferry.Result, err error) {
	for i, tree := range []string{"one/", "two/"} {
		want, clean := merge(m.heldBase, m.home, m.pulled, tree)
		conflicts := slices.DeleteFunc(slices.Clone(r.Conflicts), func(n ferry.Note) bool { return filepath.IsAbs(n.Path) != (i == 1) })
		if len(conflicts) > 0 && (!clean || m.aboutFolders(conflicts)) {
			m.wantHeld(err)
			continue
		} else if !clean || len(conflicts) > 0 {
			m.t.Fatalf("in %s, clean is %v: %v", tree, clean, err)
		}
		m.home, m.base = want, maps.Clone(m.base)
		for _, path := range slices.Concat(slices.Collect(maps.Keys(m.heldBase)), slices.Collect(maps.Keys(m.pulled))) {
			if strings.HasPrefix(path, tree) && m.base[path] == m.heldBase[path] {
				m.base[path] = m.pulled[path]
			}
		}
		maps.DeleteFunc(m.base, func(_ string, l leaf) bool { return l == leaf{} })
	}
	m.held = ""
}

func (m *model) pull(hold bool) *ferry.Result {
	r, err := m.Pull(m.t.Context(), ferry.PullOptions{Hold: &hold})
	if r == nil || hold && err != nil {
		m.t.Fatal(err)
	}
	if m.held, m.heldBase, m.pulled = r.ID, m.base, m.inside; !hold {
		m.landed(r, err)
	}
	return r
}

func TestPromise4RandomEditsOnBothSidesOfASession(t *testing.T) {
	random, ctx := rand.New(rand.NewPCG(*exchangeSeed, 0)), t.Context()
	options := ferry.Options{Sources: []ferry.Source{{Path: "../two"}}}
	m := &model{bench: newBench(t, "mkdir ../two; echo '*.log' | tee .gitignore >../two/.gitignore", options)}
	m.base, _ = m.look()
	for range *exchangeSteps {
		ours, theirs := randomEdit(random, false), randomEdit(random, true)
		m.home, m.inside = parseLeaves(m.here(ours+listLeaves)), parseLeaves(m.there(theirs+listLeaves))
		verb := []string{"push", "push", "pull", "pull", "pull", "hold", "undo", "drop"}[random.IntN(8)]
		if m.held != "" && verb != "push" {
			verb = "apply"
		}
		t.Logf("\nhere: %sthere: %s%s", ours, theirs, verb)
		var err error
		switch before := m.home; verb {
		case "push":
			m.push()
		case "apply":
			m.landed(m.client.Apply(ctx, m.held, ferry.ApplyOptions{}))
		default:
			switch r := m.pull(verb == "hold"); {
			case r.ID == "":
			case len(r.Conflicts) > 0:
				// The session's side of it wins, so that the two do not stay apart for good.
				for _, conflict := range r.Conflicts {
					m.here("cd " + m.Dir + "; rm -rf " + strings.TrimSuffix(conflict.Path, "/") + " || true")
					m.there("rm -rf " + strings.TrimSuffix(strings.Replace(conflict.Path, filepath.Dir(m.Dir), "..", 1), "/") + " || true")
				}
				continue
			case verb == "undo":
				_, err = m.client.Undo(ctx, r.ID, ferry.HoldConflicts)
				m.home = before
			case verb == "drop":
				_, err = m.client.Drop(ctx, r.ID, ferry.DropOptions{})
				_, gcErr := m.client.GC(ctx, ferry.GCOptions{})
				err = cmp.Or(err, gcErr)
			}
		}
		if home, inside := m.look(); err != nil || !maps.Equal(home, m.home) || !maps.Equal(inside, m.inside) {
			t.Fatalf("%v\nhome:   %v\nwanted: %v\ninside: %v\nwanted: %v", err, home, m.home, inside, m.inside)
		}
	}
}

// A bench is a session on a folder named "one".
type bench struct {
	*ferry.Session
	t      *testing.T
	dir    string
	client *ferry.Client
}

func newBench(t *testing.T, script string, options ferry.Options) *bench {
	b := &bench{t: t, dir: t.TempDir()}
	b.here("mkdir one; cd one; " + script)
	b.dir += "/one"
	b.client = &ferry.Client{Dir: b.dir}
	b.Session = openWith(t, b.client, options)
	return b
}

func (b *bench) here(script string) string {
	b.t.Helper()
	cmd := exec.CommandContext(b.t.Context(), "sh", "-ec", "umask 022; "+script)
	cmd.Dir = b.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (b *bench) there(script string) string {
	b.t.Helper()
	var out strings.Builder
	exit, err := b.Exec(b.t.Context(), ferry.ExecOptions{
		Command: []string{"sh", "-ec", "umask 022; " + script},
		Streams: ferry.Streams{Stdout: &out, Stderr: &out},
	})
	if err != nil || *exit.Code != 0 {
		b.t.Fatalf("%s: %v\n%s", script, err, &out)
	}
	return out.String()
}
