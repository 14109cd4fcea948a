//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// roundTrip returns a contestant that edits at home, calls trip, which is to
// run warmScript, and checks that the edit went out and came back.
func roundTrip(tree string, trip func() time.Duration) func() time.Duration {
	return func() time.Duration {
		line := fmt.Sprintln(time.Now().UnixNano())
		file, err := os.OpenFile(filepath.Join(tree, editedAtHome), os.O_APPEND|os.O_WRONLY, 0)
		must(err)
		_, err = file.WriteString("\n" + line)
		must(err)
		must(file.Close())
		took := trip()
		back, _ := os.ReadFile(filepath.Join(tree, editedInside))
		check(strings.HasSuffix(string(back), line), "an edit in %s did not make the trip", tree)
		return took
	}
}

// warmTrip is roundTrip by `ferry run`.
func (l *lab) warmTrip(tree string, flags ...string) func() time.Duration {
	return roundTrip(tree, func() time.Duration {
		_, took := l.trip(tree, warmScript, flags...)
		return took
	})
}

// command returns a contestant that runs a command.
func (l *lab) command(dir string, args ...string) func() time.Duration {
	return func() time.Duration {
		_, took := l.run(dir, args...)
		return took
	}
}
