// Package compat pins what users and their stored data rely on: the Go API, the
// verbs and flags, the JSON, and the fields that are stored or sent in gob.
//
// The files in testdata describe today's code, so that a change shows in review.
// After a change that is meant, run `go test ./compat -update`.
//
// The files in testdata/released describe the last release. All that they list
// must still be there, and -update leaves them alone. A release copies them from testdata.
package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the files in testdata from today's code")

// wantGolden compares text with a file in testdata.
func wantGolden(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(lines(read(t, path)), lines(text)); diff != "" {
		t.Errorf("%s is out of date. If the change is meant, run `go test ./compat -update` (-file +code):\n%s", path, diff)
	}
}

// wantLines pins a list in which each line is one thing that users may rely on.
func wantLines(t *testing.T, name string, today []string) {
	t.Helper()
	slices.Sort(today)
	wantGolden(t, name, strings.Join(today, "\n")+"\n")
	for _, line := range missing(lines(released(t, name)), today) {
		t.Errorf("the release had this, and it is gone or changed: %s", line)
	}
}

func released(t *testing.T, name string) string {
	t.Helper()
	return read(t, filepath.Join("testdata", "released", name))
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil || len(text) == 0 {
		t.Fatalf("%s is empty or unreadable: %v", path, err)
	}
	return string(text)
}

func lines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

// missing returns those of wanted that are not in have.
func missing(wanted, have []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(line string) bool { return slices.Contains(have, line) })
}
