package store

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A rig plays home to one store.
type rig struct {
	*testing.T
	nodeDir string
	home    *object.Store
	all     []object.ID
}

var ref = protocol.StoreRef{Repository: "aa", Rules: "bb", Hash: object.SHA1}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) add(kind object.Kind, content string) object.ID {
	id := ref.Hash.Sum(kind, []byte(content))
	batch := r.home.NewBatch()
	r.check(batch.Add(id, kind, int64(len(content)), strings.NewReader(content)))
	r.check(batch.Commit())
	r.all = append(r.all, id)
	return id
}

func (r *rig) pack(ids []object.ID) *bytes.Buffer {
	var pack bytes.Buffer
	r.check(object.WritePack(&pack, ref.Hash, r.home, ids))
	return &pack
}

// trip sends a history, and answers what the store then asks for.
func (r *rig) trip(repo protocol.Repo, sent ...object.ID) (shown, asked, recalled []object.ID) {
	r.Helper()
	s, err := Open(r.Context(), r.nodeDir, ref)
	r.check(err)
	defer s.Close()
	repo.History = "cc"
	repo.Whole = len(s.Offer(protocol.Keys{}).Receipts[repo.History]) == 0
	history, err := s.History(repo.History)
	r.check(err)
	recalled = history.Recalled(&repo)
	r.check(s.Blobs.Ingest(r.pack([]object.ID{repo.Receipt}), object.IngestOptions{}))
	if len(sent) > 0 {
		r.check(history.Receive(r.pack(sent), &repo, object.IngestOptions{}))
	}
	asked, err = history.Missing(&repo)
	r.check(err)
	r.check(s.Blobs.Ingest(r.pack(asked), object.IngestOptions{}))
	dir := r.TempDir()
	r.check(history.Show(&repo, dir))
	r.check(s.Remember(protocol.Keys{}))
	view, err := object.OpenStore(dir, ref.Hash)
	r.check(err)
	defer view.Close()
	return slices.DeleteFunc(slices.Clone(r.all), func(id object.ID) bool { return !view.Has(id) }), asked, recalled
}

func (r *rig) want(what string, got []object.ID, want ...object.ID) {
	r.Helper()
	if !slices.Equal(got, want) {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestAnObjectThatWasSentIsNotShownOnceItIsHidden(t *testing.T) {
	home, err := object.OpenStore(t.TempDir(), ref.Hash)
	r := &rig{T: t, nodeDir: t.TempDir(), home: home}
	r.check(err)
	defer home.Close()
	blob := r.add(object.Blob, "token\n")
	tree := r.add(object.Tree, "100644 f\x00"+string(blob.Append(nil)))
	commit := r.add(object.Commit, fmt.Sprintf("tree %s\n\nwith a token\n", tree))
	maskedBlob := protocol.Masked{ID: blob, As: r.add(object.Blob, "xxxxx\n")}
	maskedCommit := protocol.Masked{ID: commit, As: r.add(object.Commit, fmt.Sprintf("tree %s\n\nwith a xxxxx\n", tree))}
	receipt := r.add(object.Blob, commit.String()+"\n\n")

	shown, _, _ := r.trip(protocol.Repo{Receipt: receipt}, blob, tree, commit)
	r.want("at first", shown, blob, tree, commit)

	shown, asked, _ := r.trip(protocol.Repo{Receipt: receipt, Withheld: []object.ID{blob}})
	r.want("with the blob withheld", shown, tree, commit)
	r.want("asked for", asked)

	masked := protocol.Repo{Receipt: receipt, Masked: []protocol.Masked{maskedBlob, maskedCommit}}
	shown, asked, recalled := r.trip(masked)
	r.want("with the blob and the commit masked", shown, tree)
	r.want("asked for", asked, maskedCommit.As)
	r.want("recalled", recalled, blob, commit)

	pools := Pools(Path(r.nodeDir, ref))
	r.check(os.Mkdir(pools, 0o700))
	r.check(Prune(Path(r.nodeDir, ref), nil))
	if state.Exists(pools) {
		t.Error("clean-up has kept workspaces that may have a copy")
	}
	shown, _, recalled = r.trip(masked)
	r.want("after clean-up", shown, tree)
	r.want("still on the node", recalled)

	shown, _, _ = r.trip(protocol.Repo{Receipt: receipt, Masked: []protocol.Masked{maskedCommit}})
	r.want("with the blob allowed again", shown, blob, tree)
}
