package protocol

import (
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// The first release gave its notes and errors no kinds. Its records are still on disks, and
// its supervisors may still run. This file is the only place where ferry reads its own English.
// The texts here are that release's, and must not follow later changes of wording.

// releasedReasons has the start of each reason that says more than the list it stands in.
var releasedReasons = []struct {
	start string
	kind  NoteKind
}{
	{"protected: ", Protected},
	{"git ignores it", Ignored},
	{"it could lead into a .git", Forbidden},
	{"the file here ", Forbidden},
	{"it is the stand-in for", Forbidden},
	{"it is no repository, so", NotOnBranch},
	{"it lies in another repository", NotOnBranch},
	{"it is ignored", NotOnBranch},
	{"the ref ", RefRefused},
	{"HEAD has moved since", ChangedSinceStart},
	{"changed here since the run started", ChangedSinceStart},
	{"it was sent from ", BranchSwitched},
	{"it came back as git stores it", StoredForm},
	{"the command moved a secret", SecretMoved},
	{NoLendFlag, FolderLent},
}

// MigrateNotes gives a kind to each note that the first release wrote. usual is the kind of the others in that list.
func MigrateNotes(notes []Note, usual NoteKind) {
	for i, note := range notes {
		if note.Kind != "" {
			continue
		}
		notes[i].Kind = usual
		for _, released := range releasedReasons {
			if strings.HasPrefix(note.Reason, released.start) {
				notes[i].Kind = released.kind
			}
		}
	}
}

// migrateFault gives its kind to the one error of a released supervisor that home must tell from the others.
func migrateFault(f *fault.Error) {
	if f.Kind == "" && strings.Contains(f.Message, "cannot enter ") {
		f.Kind = fault.NoFolder
	}
}
