package result

import "github.com/ferry/ferry/internal/protocol"

// nameKept adds to each tree's notes what the node has put in the run's archive, with the archive's place.
func (r *Result) nameKept(trees []protocol.TreeResult) {
	where := "; it is kept in the tar file " + r.run.AttachmentPath(protocol.KeptArchive)
	for i := range trees {
		for _, kept := range notes(trees[i].Kept) {
			trees[i].Notes = append(trees[i].Notes, protocol.Note{Path: kept.Path, Reason: kept.Reason + where})
		}
	}
}
