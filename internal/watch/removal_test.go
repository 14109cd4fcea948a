package watch

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/dirwatch"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

func TestPromise4DeletionsWaitWhileMoreFilesAreGoing(t *testing.T) {
	// Each letter names a file that has gone, and each capital a new file with the content of that one.
	changesOf := func(letters string) (changes []tree.Change) {
		for _, letter := range []byte(letters) {
			version := tree.Version{Mode: object.File, ID: object.SHA1.Sum(object.Blob, []byte{letter | 0x20})}
			change := tree.Change{Path: string(letter), Old: version}
			if letter < 'a' {
				change = tree.Change{Path: string(letter), New: version}
			}
			changes = append(changes, change)
		}
		return changes
	}
	root := t.TempDir()
	for _, row := range []struct {
		name string
		// scans are a second apart.
		scans []string
		want  time.Duration
	}{
		{"nothing has gone", []string{"A"}, 0},
		{"one file has just gone", []string{"a"}, dirwatch.Gap},
		{"a few files have stayed away", []string{"abc", "abc"}, 0},
		{"another has followed them", []string{"ab", "abc"}, dirwatch.Gap},
		{"many have gone", []string{"abcdef", "abcdef"}, removalCalm - time.Second},
		{"many have gone, and then one more", []string{"abcdef", "abcdef", "abcdefg"}, removalCalm},
		{"many have stayed away", []string{"abcdef", "abcdef", "abcdef", "abcdef", "abcdef", "abcdef"}, 0},
		{"many have only moved", []string{"ABCDEFabcdef", "ABCDEFabcdef"}, 0},
		{"many have come back", []string{"abcdef", ""}, 0},
	} {
		var r removal
		now := time.Unix(1, 0)
		for _, scan := range row.scans {
			now = now.Add(time.Second)
			r.note(root, changesOf(scan), now)
		}
		if got := r.wait(now); got != row.want {
			t.Errorf("%s: the wait is %v, want %v", row.name, got, row.want)
		}
	}

	objects := filepath.Join(root, ".git/objects/ab")
	if err := os.MkdirAll(objects, 0o700); err != nil {
		t.Fatal(err)
	}
	var r removal
	began := time.Unix(1, 0)
	r.note(root, changesOf("abcdef"), began)
	if err := os.Remove(objects); err != nil {
		t.Fatal(err)
	}
	r.note(root, changesOf("abcdef"), began.Add(removalCalm))
	if got := r.wait(began.Add(removalCalm)); got != removalCalm {
		t.Errorf("with the removal at work in .git, the wait is %v", got)
	}
}
