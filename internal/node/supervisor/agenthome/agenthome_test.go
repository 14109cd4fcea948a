//go:build linux

package agenthome

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

var self = workspace.Owner{UID: os.Geteuid(), GID: os.Getegid()}

func TestWritingAHomeFollowsNothingThatACommandLeft(t *testing.T) {
	for name, leave := range map[string]func(at, outside string) error{
		"nothing":         func(string, string) error { return nil },
		"a file":          func(at, _ string) error { return os.WriteFile(at, nil, 0o600) },
		"a symlink":       func(at, outside string) error { return os.Symlink(outside, at) },
		"a locked folder": func(at, _ string) error { return os.Mkdir(at, 0) },
	} {
		for _, at := range []string{".agent", ".agent/settings"} {
			home, outside := t.TempDir(), t.TempDir()
			left := filepath.Join(home, at)
			if err := errors.Join(os.MkdirAll(filepath.Dir(left), 0o700), leave(left, outside)); err != nil {
				t.Fatal(err)
			}
			err := writeFiles(home, self, &protocol.Agent{Files: []protocol.HomeFile{{Path: ".agent/settings", Content: []byte("new")}}})
			if got, _ := os.ReadFile(home + "/.agent/settings"); err != nil || string(got) != "new" || len(state.Names(outside)) > 0 {
				t.Errorf("%s at %s: got %q (%v), and %q outside", name, at, got, err, state.Names(outside))
			}
		}
	}
}

func TestOnlyPathsInTheHomeAreCleared(t *testing.T) {
	for _, name := range []string{"", ".", "../beside"} {
		dir := t.TempDir()
		testbed.Write(t, dir, map[string]string{"home/file": "", "beside": ""})
		err := writeFiles(dir+"/home", self, &protocol.Agent{Clear: []string{name}})
		if err == nil || !state.Exists(dir+"/home/file") || !state.Exists(dir+"/beside") {
			t.Errorf("%q is not refused: %v", name, err)
		}
	}
}

func TestAConversationIsItsRegularFilesNewestFirst(t *testing.T) {
	home := t.TempDir()
	testbed.Write(t, home, map[string]string{"talks/a/old": "1", "talks/b/new": "2", "other": "3"})
	root, err := os.OpenRoot(home)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := errors.Join(root.Chtimes("talks/a/old", time.Time{}, time.Unix(1, 0)), root.Symlink("../other", "talks/link")); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, file := range (privateHome{Root: root}).collect([]string{"talks/*"}) {
		got = append(got, file.Path+"="+string(file.Content))
	}
	if want := []string{"talks/b/new=2", "talks/a/old=1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestATildeInAVariableMeansTheHomeInside(t *testing.T) {
	got := Env(&protocol.Agent{Env: []string{"A=~/x", "B=a~/x", "C=~other"}}, "/home/in")
	if want := []string{"A=/home/in/x", "B=a~/x", "C=~other"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
