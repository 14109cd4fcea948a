package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// A real engine cannot be made to fail between two calls.
func TestRaiseNeverEndsALivingNode(t *testing.T) {
	const script = `#!/bin/sh
fail() { echo "$1" >&2; exit 1; }
case $1 in
image) echo '[{}]' ;;
run) fail 'The container name is already in use' ;;
container) %s ;;
rm) echo "$*" >"$0.removed"; %s ;;
esac`
	for _, c := range []struct {
		name, inspect, rm string
		removes, fails    bool
	}{
		{"it runs", "echo running", "", false, false},
		{"the engine does not say", "fail 'Is the docker daemon running?'", "", false, true},
		{"it has just gone", "fail 'No such container: x'", "", false, false},
		{"it never ran", "echo created", "", true, false},
		{"it has just started", "echo created", "fail 'You cannot remove a running container'", true, false},
		{"it cannot be removed", "echo dead", "fail 'device is busy'", true, true},
	} {
		dir := t.TempDir()
		e := &Engine{Kind: filepath.Join(dir, "docker"), stateDir: dir}
		if err := os.WriteFile(e.Kind, fmt.Appendf(nil, script, c.inspect, c.rm), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.Mkdir(folder(dir), 0o700); err != nil {
			t.Fatal(err)
		}
		v, err := e.Volume("program", "sum")
		if err != nil {
			t.Fatal(err)
		}
		err, want := v.StartNode(t.Context()), ""
		if c.removes {
			want = "rm " + v.Container + "\n"
		}
		if removed, _ := os.ReadFile(e.Kind + ".removed"); string(removed) != want || (err != nil) != c.fails {
			t.Errorf("%s: it called %q, and returned %v", c.name, removed, err)
		}
	}
}
