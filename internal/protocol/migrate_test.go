package protocol

import (
	"testing"

	"github.com/ferry/ferry/internal/fault"
)

func TestTheFirstReleasesNotesGetKinds(t *testing.T) {
	for _, c := range []struct {
		note        Note
		usual, want NoteKind
	}{
		{Note{Reason: "protected: git or ferry runs or obeys it"}, NotCaptured, Protected},
		{Note{Reason: "git ignores it by a rule that the command added"}, NotCaptured, Ignored},
		{Note{Reason: "the file here is ignored, and is never overwritten"}, NotCaptured, Forbidden},
		{Note{Reason: "a socket, FIFO or device"}, NotCaptured, NotCaptured},
		{Note{Reason: "changed here, and deleted by the run"}, Conflict, Conflict},
		{Note{Reason: "changed here since the run started, and --strict was given"}, Conflict, ChangedSinceStart},
		{Note{Reason: "--tool /opt/go"}, ToolHidden, ToolHidden},
		{Note{Reason: NoLendFlag}, ToolHidden, FolderLent},
		{Note{Reason: "protected: says the node", Kind: NotCaptured}, Conflict, NotCaptured},
	} {
		notes := []Note{c.note}
		MigrateNotes(notes, c.usual)
		if notes[0].Kind != c.want {
			t.Errorf("%q has the kind %q, want %q", c.note.Reason, notes[0].Kind, c.want)
		}
	}
}

func TestAReleasedSupervisorsFaultGetsItsKind(t *testing.T) {
	for message, want := range map[string]fault.Kind{
		"cannot enter /workspace/gone: no such file or directory": fault.NoFolder,
		"the sandbox has ended":                                   "",
	} {
		if got := CheckFault(&fault.Error{Code: fault.Transfer, Message: message}).Kind; got != want {
			t.Errorf("%q has the kind %q, want %q", message, got, want)
		}
	}
}
