//go:build linux

package container

import (
	"errors"
	"io"
	"os"
	"testing"

	"github.com/ferry/ferry/internal/engine"
)

func TestNoCopyIsMadeOnceAMountsSourceLeadsElsewhere(t *testing.T) {
	remains, source := Remains(t.TempDir()), t.TempDir()
	if err := errors.Join(remains.note("run", &engine.Engine{}, "name", []engine.Mount{{Source: source}}), remains.Want()); err != nil {
		t.Fatal(err)
	}
	reads := 0
	count := func(func(string, io.Writer) error) error {
		reads++
		return nil
	}
	if err := errors.Join(remains.Read(t.Context(), count), os.Remove(source), os.Symlink(t.TempDir(), source)); err != nil {
		t.Fatal(err)
	}
	if err := remains.Read(t.Context(), count); err == nil || reads != 1 {
		t.Errorf("got %d reads and %v, want only the first read", reads, err)
	}
}
