//go:build linux

package conformance

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ferry/ferry/internal/testbed"
)

// TestTranscripts runs the files in testdata/transcripts, which show arguments and messages as a user meets them.
// A transcript's own files are unpacked in $HOME, and it starts in $HOME/project. It has two more commands than testscript's own:
//
//	exits CODE PROGRAM ARGS...     wants that exit code
//	refused CODE PROGRAM ARGS...   also wants one line and a hint on stderr, nothing on stdout, and the project as it was
func TestTranscripts(t *testing.T) {
	t.Parallel()
	admit(t, asUser, []mark{short})
	testbed.UserNamespaces(t)
	testscript.Run(t, testscript.Params{
		Dir:             "testdata/transcripts",
		ContinueOnError: true,
		Cmds:            map[string]func(*testscript.TestScript, bool, []string){"exits": wantExit, "refused": wantRefusal},
		Setup: func(env *testscript.Env) error {
			env.Cd = filepath.Join(env.WorkDir, "project")
			env.Vars = append(env.Vars, environment(env.WorkDir, env.WorkDir+"/state")...)
			env.Vars = append(env.Vars, "BIN="+binDir, "ESC=\x1b")
			return errors.Join(os.MkdirAll(env.Cd, 0o755), os.WriteFile(env.WorkDir+"/.gitconfig", []byte(gitConfig), 0o644))
		},
	})
}

func wantExit(script *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		script.Fatalf("usage: exits CODE PROGRAM ARGS...")
	}
	code := 0
	err := script.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		script.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		script.Fatalf("the exit code is %d, want %s", code, args[0])
	}
}

var oneLineAndAHint = regexp.MustCompile(`^ferry: .+\n hint: .+\n$`)

func wantRefusal(script *testscript.TestScript, negated bool, args []string) {
	project := script.Getenv("WORK") + "/project"
	before := fingerprint(project)
	wantExit(script, negated, args)
	if !oneLineAndAHint.MatchString(script.ReadFile("stderr")) || script.ReadFile("stdout") != "" {
		script.Fatalf("want one line and a hint on stderr, and nothing on stdout")
	}
	if diff := cmp.Diff(before, fingerprint(project)); diff != "" {
		script.Fatalf("the project changed (-before +after):\n%s", diff)
	}
}
