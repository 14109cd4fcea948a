package result

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

const hidden = "A=hidden\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A scene is a run that waits for its result. Its checkout has committed "file" and a withheld ".env".
type scene struct {
	*testing.T
	*Result
	root string
	sent tree.Manifest
}

func (s scene) git(args ...string) string { return testbed.SystemGit(s.T).Run(s.T, s.root, args...) }

func newScene(t *testing.T) scene {
	s := scene{T: t, root: t.TempDir()}
	testbed.Write(t, s.root, map[string]string{"file": "old", ".env": hidden})
	s.git("init", "-q")
	s.git("add", "-A")
	s.git("commit", "-qm", "first")
	home, err := runs.Open(t.Context(), t.TempDir()+"/state")
	must(t, err)
	checkout, err := source.Find(t.Context(), s.root)
	must(t, err)
	snapshotStore, err := home.OpenSnapshotStore(t.Context(), home.StoreKey(s.root, object.SHA1), object.SHA1)
	must(t, err)
	defer snapshotStore.Close()
	snapshot, err := source.Take(t.Context(), checkout, home, snapshotStore, source.Options{Rules: secret.New(nil, nil), MaxSize: 1 << 20})
	must(t, err)
	defer snapshot.Close()
	run := home.NewRun()
	run.Dir, run.State, run.Trees = s.root, runs.Running, []runs.Tree{{Base: snapshot.Snapshot, Sent: snapshot.Snapshot}}
	must(t, errors.Join(snapshot.Keep(), home.Create(run)))
	s.sent = snapshot.Manifest
	s.Result, err = Open(t.Context(), home, run, t.Logf)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// An answer is all that a node sends of a result.
type answer struct {
	protocol.Result
	ending      protocol.Ending
	patch, pack []byte
}

func entry(path, content string) tree.Entry {
	return tree.Entry{
		Path: path, Version: tree.Version{Mode: object.File, ID: object.SHA1.Sum(object.Blob, []byte(content)), Size: int64(len(content))},
	}
}

type loose struct {
	kind    object.Kind
	content string
}

func (l loose) id() object.ID { return object.SHA1.Sum(l.kind, []byte(l.content)) }

type looseObjects []loose

func (all looseObjects) Open(id object.ID) (*object.Reader, error) {
	l := all[slices.IndexFunc(all, func(l loose) bool { return l.id() == id })]
	return object.NewReader(id, l.kind, int64(len(l.content)), strings.NewReader(l.content), nil), nil
}

func packOf(objects ...loose) []byte {
	var ids []object.ID
	for _, l := range objects {
		ids = append(ids, l.id())
	}
	var pack bytes.Buffer
	_ = object.WritePack(&pack, object.SHA1, looseObjects(objects), ids)
	return pack.Bytes()
}

func (a *answer) lists(entries ...tree.Entry) { a.patch = tree.Patch(entries).Append(nil) }

// honest changes "file" to "new".
func honest() *answer {
	a := &answer{Result: protocol.Result{Trees: []protocol.TreeResult{{PackSize: 1}}}, pack: packOf(loose{object.Blob, "new"})}
	a.lists(entry("file", "new"))
	return a
}

// receive leaves the pipe open after the answer, so a refusal cannot be waiting for more.
func (s scene) receive(a *answer) error {
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		node := wire.NewChannel(far, true)
		_ = errors.Join(wire.Send(node, a.Result), node.SendBytes(a.patch), node.SendBytes(a.pack))
	}()
	return s.Receive(wire.NewChannel(near, true), a.ending, []tree.Manifest{s.sent}, func(protocol.Progress) {})
}

func TestPromise4ALyingNodeIsRefused(t *testing.T) {
	changed := func(change func(*tree.Entry)) func(*answer) {
		return func(a *answer) {
			e := entry("file", "new")
			change(&e)
			a.lists(e)
		}
	}
	at := func(path string) func(*answer) { return changed(func(e *tree.Entry) { e.Path = path }) }
	refs := func(refs ...protocol.Ref) func(*answer) { return func(a *answer) { a.Trees[0].Refs = refs } }
	id, link := entry("", "new").ID, entry("link", "new")
	link.Mode = object.Symlink
	s := newScene(t)
	for name, lie := range map[string]func(*answer){
		"a withheld id":            func(a *answer) { a.lists(entry("copy", hidden)) },
		"a withheld id that moved": func(a *answer) { a.lists(tree.Entry{Path: ".env"}, entry("copy", hidden)) },
		"an id with no content":    func(a *answer) { a.lists(entry("file", "absent")) },
		"an id of another hash":    changed(func(e *tree.Entry) { e.ID = object.SHA256.Sum(object.Blob, []byte("new")) }),
		"no id":                    changed(func(e *tree.Entry) { e.ID = object.ID{} }),
		"a tree for a file": func(a *answer) {
			a.pack = packOf(loose{object.Tree, "new"})
			changed(func(e *tree.Entry) { e.ID = loose{object.Tree, "new"}.id() })(a)
		},
		"a wrong size":         changed(func(e *tree.Entry) { e.Size++ }),
		"a huge size":          changed(func(e *tree.Entry) { e.Size = 1 << 62 }),
		"a setuid file":        changed(func(e *tree.Entry) { e.Mode = 0o104755 }),
		"a submodule":          changed(func(e *tree.Entry) { e.Mode = object.Gitlink }),
		"a path above":         at("../file"),
		"a path that climbs":   at("a/../../file"),
		"an absolute path":     at(s.root + "/file"),
		"no path":              at(""),
		"a NUL":                at("a\x00b"),
		"a long path":          at(strings.Repeat("a/", tree.MaxPath) + "a"),
		"a file as a folder":   at("dir/"),
		"a path below a link":  func(a *answer) { a.lists(link, entry("link/file", "new")) },
		"a path twice":         func(a *answer) { a.lists(entry("a", "new"), entry("a", "new")) },
		"too many changes":     func(a *answer) { a.patch = binary.AppendUvarint(nil, protocol.MaxChanges+1) },
		"too many objects":     func(a *answer) { a.pack = binary.BigEndian.AppendUint32(a.pack[:8], protocol.MaxObjects+1) },
		"a huge object":        func(a *answer) { a.pack = binary.AppendUvarint(append(a.pack[:12], 0xb0), 1<<40) },
		"a huge pack":          func(a *answer) { a.Trees[0].PackSize = 1 << 50 },
		"a damaged pack":       func(a *answer) { a.pack[len(a.pack)-1]++ },
		"no deflate":           func(a *answer) { a.pack[15] = 0xff },
		"a short pack":         func(a *answer) { a.pack = a.pack[:16] },
		"another tree":         func(a *answer) { a.Trees = append(a.Trees, a.Trees[0]) },
		"no exit code":         func(a *answer) { a.ending.Code = 256 },
		"a huge header":        func(a *answer) { a.Trees[0].Notes = []protocol.Note{{Reason: strings.Repeat("a", protocol.MaxSmall)}} },
		"too many refs":        refs(slices.Repeat([]protocol.Ref{{Name: "head", ID: id}}, protocol.MaxRefs+1)...),
		"a ref of elsewhere":   refs(protocol.Ref{Repo: "../", Name: "head", ID: id}),
		"a ref with no id":     refs(protocol.Ref{Name: "head"}),
		"a ref of a long name": refs(protocol.Ref{Name: strings.Repeat("a", 1<<20), ID: id}),
	} {
		a := honest()
		lie(a)
		err := s.receive(a)
		if err == nil || fault.From(err, 0).Code != fault.Refused || s.run.Collected || state.Exists(s.run.Path("result")) {
			t.Fatalf("%s: %v; collected: %v", name, err, s.run.Collected)
		}
	}
	if status := s.git("status", "--porcelain"); status != "" {
		t.Errorf("the checkout changed:\n%s", status)
	}
	must(t, errors.Join(s.receive(honest()), s.Land(t.Context(), How{})))
	if content, _ := os.ReadFile(s.root + "/file"); string(content) != "new" {
		t.Errorf("the honest result left %q", content)
	}
}

func TestWhatALyingNodeAddsToASoundResultStaysOut(t *testing.T) {
	s, a := newScene(t), honest()
	objects := []loose{{object.Blob, "new"}}
	commit := func(name string, blob object.ID, parent string) object.ID {
		root := loose{object.Tree, string(blob.Append([]byte("100644 " + name + "\x00")))}
		made := loose{
			object.Commit, fmt.Sprintf("tree %s\n%sauthor A <a@b> 0 +0000\ncommitter A <a@b> 0 +0000\n\nsubject\n", root.id(), parent),
		}
		objects = append(objects, root, made)
		return made.id()
	}
	fresh := objects[0].id()
	sound := commit("sound", fresh, "")
	a.Trees[0].Refs = []protocol.Ref{
		{Name: "heads/sound", ID: sound}, {Name: "../../heads/taken", ID: sound}, {Name: "a\x00update refs/heads/taken", ID: sound},
		{Name: "heads/blob", ID: fresh}, {Name: "heads/withheld", ID: entry("", hidden).ID},
		{Name: "heads/reveals", ID: commit("copy", entry("", hidden).ID, "")},
		{Name: "heads/git", ID: commit(".git", fresh, "")},
		{Name: "heads/hollow", ID: commit("hollow", entry("", "absent").ID, "")},
		{Name: "heads/orphan", ID: commit("orphan", fresh, "parent "+entry("", "absent").ID.String()+"\n")},
	}
	a.pack = packOf(objects...)
	a.lists(entry(".env", "new"), entry(".git/config", "new"), entry("file", "new"), entry("ignored", "new"))
	testbed.Write(t, s.root, map[string]string{".gitignore": "ignored\n.gitignore\n", "ignored": "mine"})
	must(t, errors.Join(s.receive(a), s.Land(t.Context(), How{Resolve: landing.Theirs})))
	s.git("fsck", "--strict")
	got := s.git("for-each-ref", "--format=%(refname)", "refs/ferry", "refs/heads/taken") + s.git("status", "--porcelain")
	if want := refPrefix(s.run.ID) + "heads/sound\n M file\n"; got != want {
		t.Errorf("the checkout has:\n%s\nleft out: %q", got, s.run.Trees[0].LeftOut)
	}
	if content, _ := os.ReadFile(s.root + "/ignored"); string(content) != "mine" {
		t.Errorf("the ignored file holds %q", content)
	}
	must(t, s.Diff(t.Context(), io.Discard, Format{}))
}

func TestARunKilledBeforeItsCommitsArrivedStaysHeld(t *testing.T) {
	for want, commits := range map[runs.State][]runs.Commit{runs.Landed: nil, runs.Held: {{Subject: "only here"}}} {
		s := newScene(t)
		must(t, s.receive(honest()))
		s.run.Trees[0].Commits = commits
		before := s.run.Record
		must(t, s.Land(t.Context(), How{}))
		s.run.Record, s.run.Trees[0].Commits = before, commits
		must(t, s.run.Save())
		if found, err := s.home.Find(s.run.ID, ""); err != nil || found.State != want {
			t.Errorf("the run is %s (%v), want %s", found.State, err, want)
		}
	}
}
