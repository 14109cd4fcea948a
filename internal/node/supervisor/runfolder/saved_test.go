//go:build linux

package runfolder

import (
	"os"
	"reflect"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
)

func TestEveryFieldOfAnEndingIsSaved(t *testing.T) {
	folder := Folder(t.TempDir())
	for i := range reflect.TypeFor[protocol.Ending]().NumField() {
		// Only the ending of a client's job is ever Closed, and SaveTokens keeps the TokenStop.
		if name := reflect.TypeFor[protocol.Ending]().Field(i).Name; name == "Closed" || name == "TokenStop" {
			continue
		}
		var ending protocol.Ending
		if field := reflect.ValueOf(&ending).Elem().Field(i); field.CanInt() {
			field.SetInt(137)
		} else {
			field.SetBool(true)
		}
		if err := folder.SaveEnding(ending); err != nil {
			t.Fatal(err)
		}
		if got := folder.SavedEnding(); got != ending {
			t.Errorf("got %+v, want %+v", got, ending)
		}
	}
}

func TestAnEndingOfThreeFieldsIsRead(t *testing.T) {
	folder := Folder(t.TempDir())
	if err := os.Symlink("7 true false", folder.Path("ending")); err != nil {
		t.Fatal(err)
	}
	if got := folder.SavedEnding(); got != (protocol.Ending{Code: 7, TimedOut: true}) {
		t.Errorf("got %+v", got)
	}
}
