package protocol

// Note says why a path is listed. Kind is for code, and Reason for people.
type Note struct {
	Path, Reason string
	// Kind is empty in a note on a secret, whose Reason is a rule's name. Home ignores the Kind of a node's notes on a result.
	Kind NoteKind
}

// NoteKind is the type of a Note's reason. The values are stored and printed in JSON. The root package documents each for users.
type NoteKind string

// Why a path was not sent, or why its change was left out.
const (
	NotSent     NoteKind = "not_sent"
	NotCaptured NoteKind = "not_captured"
	Protected   NoteKind = "protected"
	Ignored     NoteKind = "ignored"
	Forbidden   NoteKind = "forbidden"
	NotOnBranch NoteKind = "not_on_branch"
	RefRefused  NoteKind = "ref_refused"

	SecretWithheld NoteKind = "withheld"
	SecretMasked   NoteKind = "masked"
)

// Why a result is held.
const (
	Conflict          NoteKind = "conflict"
	ChangedSinceStart NoteKind = "changed_since_start"
	BranchSwitched    NoteKind = "branch_switched"
	StoredForm        NoteKind = "stored_form"
	SecretMoved       NoteKind = "secret_moved"
)

// What may have made a command fail.
const (
	ToolHidden NoteKind = "tool_hidden"
	FolderLent NoteKind = "folder_lent"

	FileWithheld     NoteKind = "file_withheld"
	FileIgnored      NoteKind = "file_ignored"
	VariableUnset    NoteKind = "variable_unset"
	OutsideReference NoteKind = "outside_reference"
	OwnSandbox       NoteKind = "own_sandbox"
)

// WithKind returns a copy of notes in which each has that kind.
func WithKind(notes []Note, kind NoteKind) (marked []Note) {
	for _, note := range notes {
		note.Kind = kind
		marked = append(marked, note)
	}
	return marked
}
