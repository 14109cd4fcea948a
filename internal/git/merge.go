package git

import (
	"context"
	"io"
	"os"
)

// A MergeSide is one input of a merge: a file, and its name in conflict markers.
type MergeSide struct{ Path, Label string }

// MergeFile writes to out what `git merge-file` makes of three text files, and reports whether that is free of
// conflict markers. It changes none of them. It ignores all git config, even that of a repository around the
// Runner's folder. Binary input is an error.
func (r Runner) MergeFile(ctx context.Context, out io.Writer, ours, base, theirs MergeSide) (clean bool, err error) {
	text := &mergeOutput{out: out}
	err = r.WithEnv("GIT_DIR="+os.DevNull, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=").
		Stream(ctx, nil, text, "merge-file", "--stdout", "-L", ours.Label, "-L", base.Label, "-L", theirs.Label,
			"--", ours.Path, base.Path, theirs.Path)
	if text.err != nil {
		return false, text.err
	}
	// The exit code counts the conflicts, up to 127; higher ones are failures.
	if code := ExitCode(err); 0 < code && code < 128 {
		return false, nil
	}
	return err == nil, err
}

// mergeOutput remembers a failed write. An exit code that counts conflicts would hide the failure, and half a text
// would be taken for the whole.
type mergeOutput struct {
	out io.Writer
	err error
}

func (m *mergeOutput) Write(data []byte) (n int, err error) {
	if m.err == nil {
		n, m.err = m.out.Write(data)
	}
	return n, m.err
}
