package runs

import "github.com/ferry/ferry/internal/protocol"

// migrateNotes gives kinds to the notes in a record that the first release stored.
func (r *Record) migrateNotes() {
	protocol.MigrateNotes(r.Reports.Tools.Hidden, protocol.ToolHidden)
	for _, t := range r.Trees {
		protocol.MigrateNotes(t.Base.Skipped, protocol.NotSent)
		protocol.MigrateNotes(t.Conflicts, protocol.Conflict)
		protocol.MigrateNotes(t.LeftOut, protocol.NotCaptured)
	}
}
