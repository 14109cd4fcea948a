package landing

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// Each row lands, or is held; then lands again, is undone twice, and lands once more.
func TestPromise4ComingHome(t *testing.T) {
	sent := layout{"f": lines("1 2 3 4 5"), "g": "g", "d/x": "x", "bin": "\x00" + lines("1 2 3")}.with(nil)
	first, last, both := lines("A 2 3 4 5"), lines("1 2 3 4 E"), lines("A 2 3 4 E")
	rival := lines("B 2 3 4 5")
	toFile := layout{"d/": gone, "d/x": gone, "d": "file"}
	odd := layout{"a b\n": "1", "-rf": "2", "empty/": "", "dangling": "-> nowhere", "zero": "", strings.Repeat("n", 255): "3"}
	if runtime.GOOS == "linux" {
		odd["\xff/\xfe"] = "not UTF-8"
	}
	var held layout
	for _, c := range []struct {
		name              string
		resolve           Resolve
		there, here, want layout
	}{
		{"the user edits another file", Hold, layout{"f": first}, layout{"g": "mine"}, layout{"f": first}},
		{"the same file elsewhere", Hold, layout{"f": first}, layout{"f": last}, layout{"f": both}},
		{"the same line", Hold, layout{"f": first, "new": "n"}, layout{"f": rival}, held},
		{"the user deletes it", Hold, layout{"f": first}, layout{"f": gone}, held},
		{"mode there and text here", Hold, layout{"f": "+x " + sent["f"]}, layout{"f": last}, layout{"f": "+x " + last}},
		{"binary on both sides", Markers, layout{"bin": "\x00" + lines("1 2 C")}, layout{"bin": "\x00" + lines("A 2 3")}, held},
		{"markers", Markers, layout{
			"f": first,
		}, layout{"f": rival}, layout{"f": "<<<<<<< yours\nB\n=======\nA\n>>>>>>> run r1\n" + lines("2 3 4 5")}},
		{"markers in two additions", Markers, layout{
			"n": "a\n",
		}, layout{"n": "b\n"}, layout{"n": "<<<<<<< yours\nb\n=======\na\n>>>>>>> run r1\n"}},
		{"theirs", Theirs, layout{"f": first, "g": gone}, layout{"f": rival, "g": "mine"}, layout{"f": first, "g": gone}},
		{"theirs keeps a clean merge", Theirs, layout{"f": first}, layout{"f": last}, layout{"f": both}},
		{"a file becomes a folder", Hold, layout{"g": gone, "g/y": "y"}, nil, layout{"g": gone, "g/y": "y"}},
		{"a folder becomes a file", Hold, toFile, nil, toFile},
		{"not over the user's files", Theirs, toFile, layout{"d/mine": "m"}, held},
		{"a removed folder holds more", Hold, layout{"d/": gone, "d/x": gone}, layout{"d/mine": "m"}, layout{"d/x": gone}},
		{"added in a deleted folder", Hold, layout{"d/new": "n"}, layout{"d/": gone, "d/x": gone}, layout{"d/new": "n"}},
		{"not through a symlink", Theirs, layout{"d/x": "2", "d/new": "n"}, layout{"d/": gone, "d/x": gone, "d": "-> e", "e/x": "x"}, held},
		{"a rename by case", Hold, layout{"g": gone, "G": "g"}, nil, layout{"g": gone, "G": "g"}},
		{"a folder's rename by case", Hold, layout{"d/": gone, "d/x": gone, "D/x": "x"}, nil, layout{"d/": gone, "d/x": gone, "D/x": "x"}},
		{"odd names", Hold, odd, nil, odd},
		{"too long a name", Hold, layout{strings.Repeat("n", 300): ""}, nil, held},
	} {
		t.Run(c.name, func(t *testing.T) {
			here := sent.with(c.here)
			s := newScene(t, t.TempDir(), sent, sent.with(c.there), here)
			if s.Resolve = c.resolve; c.want == nil {
				s.isHeld(apply)
				if landed := s.landed(); landed != nil {
					t.Errorf("landed: %q", landed)
				}
				return
			}
			for range 2 {
				s.lands(apply)
				s.expect("applied", here.with(c.want))
				s.Resolve = Hold
				if again := s.lands(apply); !cmp.Equal(again, Outcome{}) || len(s.landed()) != len(s.Changes) {
					t.Errorf("a second apply did %+v; landed: %q", again, s.landed())
				}
				for range 2 {
					s.lands(undo)
					s.expect("undone", here)
				}
				s.Resolve = c.resolve
			}
		})
	}
}

func TestPromise4NothingToDoTouchesNothing(t *testing.T) {
	s := newScene(t, t.TempDir(), layout{"f": "1"}, layout{"f": "2"}, layout{"f": "2"})
	root, file := s.stat("."), s.stat("f")
	s.lands(apply)
	if landed := s.landed(); !slices.Equal(landed, []string{"f"}) {
		t.Errorf("landed: %q", landed)
	}
	s.lands(undo)
	if s.stat(".") != root || s.stat("f") != file || s.landed() != nil {
		t.Errorf("something was touched; landed: %q", s.landed())
	}
}

func TestPromise4OutcomeNamesEachPathOnce(t *testing.T) {
	sent := layout{"merged": lines("1 2 3"), "marked": "1\n"}
	s := newScene(t, t.TempDir(), sent, layout{"merged": lines("A 2 3"), "marked": "2\n", "d/new": ""},
		layout{"merged": lines("1 2 C"), "marked": "3\n"})
	if diff := cmp.Diff([]Conflict{{Path: "marked", Reason: "changed here and by the run, in the same lines"}},
		s.isHeld(apply)); diff != "" {
		t.Error(diff)
	}
	s.Resolve = Markers
	want := Outcome{Written: []string{"d/", "d/new"}, Merged: []string{"merged"}, Marked: []string{"marked"}}
	if diff := cmp.Diff(want, s.lands(apply)); diff != "" {
		t.Error(diff)
	}
}

func TestPromise4ByPathThenTheRest(t *testing.T) {
	sent, returned := layout{"a": lines("1 2 3"), "old/x": "x"}, layout{"a": lines("A 2 3"), "new/b": "b", "new/c": "c"}
	s := newScene(t, t.TempDir(), sent, returned, sent)
	blobs := memoryBlobs{}
	all := tree.Diff(blobs.manifest(sent, object.SHA256), blobs.manifest(returned, object.SHA256))
	s.Blobs, s.Changes = blobs, []tree.Change{all[0], all[2]}
	s.lands(apply)
	if landed := s.landed(); !slices.Equal(landed, []string{"a", "new/b"}) {
		t.Errorf("landed: %q", landed)
	}
	s.write(layout{"a": lines("A 2 C")})
	s.Changes = all
	s.lands(apply)
	s.expect("applied", returned.with(layout{"a": lines("A 2 C")}))
	s.lands(undo)
	s.expect("undone", sent.with(layout{"a": lines("1 2 C")}))
}

func TestPromise4LandsAgainAfterARevertByHand(t *testing.T) {
	s := newScene(t, t.TempDir(), layout{"f": "1"}, layout{"f": "2"}, layout{"f": "1"})
	s.lands(apply)
	s.write(layout{"f": "1"})
	s.lands(apply)
	s.expect("applied again", layout{"f": "2"})
}

func TestPromise4UndoKeepsLaterEdits(t *testing.T) {
	s := newScene(t, t.TempDir(), layout{"f": lines("1 2 3 4 5")}, layout{"f": lines("A 2 3 4 5"), "d/new": "n"},
		layout{"f": lines("1 2 C 4 5")})
	s.lands(apply)
	s.write(layout{"f": lines("A 2 C 4 E"), "d/new": "edited since", "d/mine": "m"})
	s.isHeld(undo)
	s.Resolve = Theirs
	s.lands(undo)
	s.expect("undone", layout{"f": lines("1 2 C 4 E"), "d/mine": "m"})
	if saved := s.saved(); !slices.Contains(saved, "files/d/new: edited since") {
		t.Errorf("the overwritten edit is not saved: %q", saved)
	}
}

// saved lists the members of the run's archives as "name: content".
func (s *scene) saved() (members []string) {
	archives, _ := filepath.Glob(filepath.Join(s.Dir, "saved-*.tar"))
	for _, path := range archives {
		data, err := os.ReadFile(path)
		s.check(err)
		archive := tar.NewReader(strings.NewReader(string(data)))
		for header, err := archive.Next(); err != io.EOF; header, err = archive.Next() {
			s.check(err)
			content, err := io.ReadAll(archive)
			s.check(err)
			members = append(members, header.Name+": "+string(content))
		}
	}
	return members
}

func TestPromise4FilesKeepTheirPermissions(t *testing.T) {
	defer unix.Umask(unix.Umask(0o027))
	sent := layout{"secret": "1", "script": "s", "tool": "+x t", "private/key": "k"}
	s := newScene(t, t.TempDir(), sent, layout{"secret": "2", "script": "+x s", "tool": "t", "d/new": "n", "run": "+x r"}, sent)
	before := map[string]uint32{"secret": 0o600, "script": 0o640, "tool": 0o744, "private": 0o700, "private/key": 0o400}
	for name, perm := range before {
		s.check(unix.Chmod(s.path(name), perm))
	}
	owner := os.Geteuid()
	if owner == 0 {
		owner = 1234
		s.check(filepath.Walk(s.root, func(path string, _ os.FileInfo, _ error) error { return os.Chown(path, owner, owner) }))
	}
	hasAttributes := unix.Setxattr(s.path("secret"), "user.note", []byte("n"), 0) == nil
	expect := func(perms map[string]uint32) {
		t.Helper()
		for name, perm := range perms {
			if got := s.stat(name); got.Perm != perm || int(got.UID) != owner {
				t.Errorf("%s: mode %o of user %d, want %o of %d", name, got.Perm, got.UID, perm, owner)
			}
		}
		if _, err := unix.Getxattr(s.path("secret"), "user.note", nil); hasAttributes && err != nil {
			t.Errorf("an extended attribute is lost: %v", err)
		}
	}
	s.lands(apply)
	expect(map[string]uint32{"secret": 0o600, "script": 0o750, "tool": 0o644, "d": 0o750, "d/new": 0o640, "run": 0o750})
	s.lands(undo)
	expect(before)
}

func TestPromise4AFIFOHolds(t *testing.T) {
	s := newScene(t, t.TempDir(), layout{"f": "1"}, layout{"f": "2"}, nil)
	s.check(unix.Mkfifo(s.path("f"), 0o644))
	s.Resolve = Theirs
	s.isHeld(apply)
}

func TestPromise4LargeTextIsNotMerged(t *testing.T) {
	middle := strings.Repeat("1234567\n", MaxMergeSize/8)
	s := newScene(t, t.TempDir(), layout{"f": middle}, layout{"f": "a\n" + middle}, layout{"f": middle + "z\n"})
	if reason := s.isHeld(apply)[0].Reason; !strings.Contains(reason, "too large") {
		t.Error(reason)
	}
}

func TestPromise4WrongBytesDoNotLand(t *testing.T) {
	for _, forged := range []string{"evil", "go", "good and more"} {
		s := newScene(t, t.TempDir(), nil, layout{"a": "fine", "f": "good"}, nil)
		s.Blobs.(memoryBlobs)[s.Changes[1].New.ID] = forged
		if _, err := s.try(apply, nil); !errors.Is(err, errWrongBytes) {
			t.Errorf("%q: %v", forged, err)
		}
		s.expect(forged, nil)
	}
}

// Point TMPDIR at a volume that folds names to see the other outcome on Linux.
func TestPromise4TwinsLandOnlyWhereTheyDiffer(t *testing.T) {
	for _, twins := range [][2]string{{"Makefile", "makefile"}, {"caf\u00e9", "cafe\u0301"}, {"Doc/a", "doc/b"}} {
		probe := newScene(t, t.TempDir(), nil, nil, layout{twins[0]: ""})
		top, _, _ := strings.Cut(twins[1], "/")
		folds := probe.stat(top).Exists()
		returned := layout{"x": "x", twins[0]: "1", twins[1]: "2"}
		for _, sent := range []layout{{"x": "x"}, {"x": "x", twins[0]: "1"}} {
			s := newScene(t, t.TempDir(), sent, returned, sent)
			// Where case is folded, so is Unicode taken to be.
			if len(s.do(apply).Conflicts) == 0 && !folds {
				s.expect("told apart", returned)
				continue
			}
			s.expect("folded", sent)
			if reason := s.isHeld(apply)[0].Reason; !strings.Contains(reason, "one name") || !s.stat("X").Exists() && !folds {
				t.Errorf("%q held: %s", twins, reason)
			}
		}
	}
}

func TestPromise4NoOtherNameForGit(t *testing.T) {
	s := newScene(t, t.TempDir(), layout{"alias": "gitdir: x"}, layout{"alias": "gitdir: y"}, layout{".git": "gitdir: x"})
	s.check(os.Link(s.path(".git"), s.path("alias")))
	s.isHeld(apply)
}

func TestPromise4LandingsTakeTurns(t *testing.T) {
	sent := layout{"f": lines("0 - 1 - 2 - 3")}
	s := newScene(t, t.TempDir(), sent, sent, sent)
	holder, err := Lock(t.Context(), s.root, s.state)
	s.check(err)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Lock(cancelled, s.root, s.state); !errors.Is(err, context.Canceled) {
		t.Fatalf("a second lock: %v", err)
	}
	var group errgroup.Group
	for i := range 4 {
		request := Request{Run: fmt.Sprint(i), Dir: filepath.Join(s.state, fmt.Sprint(i))}
		request.Changes, request.Blobs = difference(sent, layout{"f": strings.Replace(sent["f"], request.Run, "run"+request.Run, 1)})
		group.Go(func() error {
			c, err := Lock(t.Context(), s.root, s.state)
			if err != nil {
				return err
			}
			_, err = c.Apply(t.Context(), request)
			return errors.Join(err, c.Close())
		})
	}
	s.check(holder.Close())
	s.check(group.Wait())
	s.expect("all landed", layout{"f": lines("run0 - run1 - run2 - run3")})
}

func TestPromise4ManyFilesLand(t *testing.T) {
	sent, returned := layout{}, layout{}
	for i := range 3 * bulkSync {
		sent[fmt.Sprintf("d%d/f%d", i%7, i)] = fmt.Sprint("old", i)
		returned[fmt.Sprintf("d%d/f%d", i%7+i%2*9, i)] = fmt.Sprint("new", i)
	}
	s := newScene(t, memoryDir(t), sent, returned, sent)
	s.lands(apply)
	s.expect("applied", returned)
	s.lands(undo)
	s.expect("undone", sent)
}
