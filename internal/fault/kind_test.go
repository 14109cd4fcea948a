package fault

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"testing"
)

func TestEveryErrorHasAKind(t *testing.T) {
	denied := &fs.PathError{Op: "open", Path: "a", Err: syscall.EACCES}
	for _, c := range []struct {
		name string
		err  *Error
		want Kind
	}{
		{"only a code", New(Refused, "no"), "refused"},
		{"a foreign error", From(errors.New("broken"), Transfer), "transfer"},
		{"a kind that was given", New(Usage, "%w", fs.ErrNotExist).WithKind(NoSession), NoSession},
		{"a missing file", New(Usage, "cannot read: %w", syscall.ENOENT), NotFound},
		{"a file that may not be opened", New(Held, "cannot apply: %w", denied), Permission},
		{"a full disk", New(NoNode, "%w", syscall.ENOSPC), NoSpace},
		{"a cancelled call", From(context.Canceled, Transfer), Interrupted},
		{"a sandbox that the kernel forbids", New(Uncontained, "%w", syscall.EPERM), "uncontained"},
		{"a wrapped kind stays", New(Usage, "--from: %w", New(Usage, "none").WithKind(NoRun)), NoRun},
		{"a wrapped code does not", New(Held, "%w", New(Usage, "bad")), "held"},
		{"a record from before kinds", &Error{Code: Credential}, "credential"},
		{"a word that a node made up", &Error{Code: NoNode, Kind: "\x1b[2J"}, "no_node"},
	} {
		if got := c.err.PublicKind(); got != c.want {
			t.Errorf("%s: the kind is %q, want %q", c.name, got, c.want)
		}
	}
}
