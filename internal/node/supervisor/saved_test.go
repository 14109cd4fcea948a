//go:build linux

package supervisor

import (
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
)

func TestEveryFieldOfAnEndingIsSaved(t *testing.T) {
	folder := Folder(t.TempDir())
	for i := range reflect.TypeFor[protocol.Ending]().NumField() {
		var ending protocol.Ending
		if field := reflect.ValueOf(&ending).Elem().Field(i); field.CanInt() {
			field.SetInt(137)
		} else {
			field.SetBool(true)
		}
		if err := folder.saveEnding(ending); err != nil {
			t.Fatal(err)
		}
		if got := folder.savedEnding(); got != ending {
			t.Errorf("got %+v, want %+v", got, ending)
		}
	}
}

func TestAnEndingOfThreeFieldsIsRead(t *testing.T) {
	folder := Folder(t.TempDir())
	if err := os.Symlink("7 true false", folder.path("ending")); err != nil {
		t.Fatal(err)
	}
	if got := folder.savedEnding(); got != (protocol.Ending{Code: 7, TimedOut: true}) {
		t.Errorf("got %+v", got)
	}
}

func TestARunIsNotCapturedFromAnotherMachineThatSharesItsFolder(t *testing.T) {
	for _, c := range []struct {
		name            string
		spec            spec
		shared, refused bool
	}{
		{"another machine", spec{Machine: "there"}, true, true},
		{"a disk that was moved", spec{Machine: "there"}, false, false},
		{"a reboot", spec{Machine: "here"}, true, false},
		{"a machine that was renamed", spec{Machine: "there", Boot: workspace.Boot()}, true, false},
		{"no machine on record", spec{}, true, false},
	} {
		r := &run{spec: c.spec}
		if err := r.checkMachine("here", c.shared); (err != nil) != c.refused {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestALogThatCannotBeWrittenServesItsReadersAndCountsWhatIsLost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	l := openLog(path, 8)
	_, _ = l.Write([]byte("abc"))
	_ = l.file.Close()
	for _, chunk := range []string{"de", "f"} {
		if _, err := l.Write([]byte(chunk)); err != nil {
			t.Fatal(err)
		}
	}
	l.finish()
	l.file, _ = os.Open(path)
	defer l.file.Close()
	if start, text := readLog(l.reader(0, false, true)); start != 0 || string(text) != "abcdef" {
		t.Errorf("a reader got %q at %d", text, start)
	}

	later := openLog(path, 8)
	defer later.file.Close()
	if end, _, err := later.reader(3, false, true).next(make([]byte, 8)); end != 6 || err != io.EOF {
		t.Errorf("a later reader is told of the end at %d (%v), want 6", end, err)
	}
}
