package result

import "github.com/ferry/ferry/internal/protocol"

// nameKept adds to a tree's notes what the node has put in the run's archive, with the archive's place.
func (r *Result) nameKept(tree *protocol.TreeResult) {
	where := "; it is kept in the tar file " + r.run.AttachmentPath(protocol.KeptArchive)
	for _, kept := range notes(tree.Kept) {
		tree.Notes = append(tree.Notes, protocol.Note{Path: kept.Path, Reason: kept.Reason + where})
	}
}
