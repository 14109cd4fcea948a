package runs

import (
	"math"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// Snapshot is one tree as it was sent: the base of every merge and diff. Its
// manifests and blobs are in its SnapshotStore.
type Snapshot struct {
	Root string // at home
	Name string // under /workspace
	// Folders are those that hold the tree and its repositories at home.
	Folders []string
	Hash    object.Hash
	// Vault is the key of its SnapshotStore. Records store it under this name.
	Vault string
	Rules string // the fingerprint of the secret rules
	Files tree.Key
	// OfCommit says that the files are a commit's, as --ref asks, and not the working tree's.
	OfCommit bool
	// Branch is what was checked out at home: a full ref name, or "".
	Branch string
	// Excludes are the ignore rules beside .gitignore files where no .git travels.
	Excludes []byte
	Repos    []Repo // outer ones first
	// NoGit says that the Repos stay home, as --history none asks.
	NoGit    bool
	Withheld []Withheld
	// Masked names the files that travel with placeholders for their secrets.
	Masked []Withheld
	// Skipped names what stays home for another reason than being a secret.
	Skipped []protocol.Note
	// Private lists the blobs of uncommitted secrets. These ids never travel.
	Private []object.ID
	// Hooks lists the paths in the tree that git at home runs as hooks, or that git or ferry reads as config.
	Hooks []string
}

// Repo is a git repository in a Snapshot.
type Repo struct {
	Path  string // "" or a folder's path
	Head  git.Head
	Index tree.Key
	Meta  []byte // the encoded manifest of the other files in .git
	// Receipt is the blob that says which commits travel.
	Receipt object.ID
	Partial bool
	Secrets []Secret
	// Masked lists, in order of id, the objects that travel only as a masked copy. The copies are in the snapshot store.
	Masked []protocol.Masked
	// Twins are the trees in the snapshot store that git inside reads in the place of those with masked blobs.
	Twins []object.ID
	// Extra lists the objects of commits that an earlier run made.
	Extra []object.ID
}

// MetaFiles decodes Meta.
func (r *Repo) MetaFiles() tree.Manifest {
	files, _ := tree.ParsePatch(string(r.Meta), math.MaxInt) // it was checksummed on disk
	return tree.Manifest(files)
}

// Copies has the masked copy of each object in Masked.
func (r *Repo) Copies() map[object.ID]object.ID {
	copies := make(map[object.ID]object.ID, len(r.Masked))
	for _, masked := range r.Masked {
		copies[masked.ID] = masked.As
	}
	return copies
}

// Secret is a committed blob that stays home, under one of its names.
type Secret struct {
	Path string // in its repository
	ID   object.ID
	Rule string
}

// Withheld is a path whose bytes stay home.
type Withheld struct {
	Path, Rule string
	// Past says that only versions in history are meant.
	Past bool
	// Repeated says that the checkout's snapshot before this one had the same entry.
	Repeated bool
}

// Repo returns the repository at path, or nil.
func (s *Snapshot) Repo(path string) *Repo {
	for i := range s.Repos {
		if s.Repos[i].Path == path {
			return &s.Repos[i]
		}
	}
	return nil
}

// needs names the manifests and the other blobs that the snapshot keeps in its snapshot store.
func (s *Snapshot) needs() (manifests []tree.Key, blobs []object.ID) {
	manifests = []tree.Key{s.Files}
	for _, repo := range s.Repos {
		manifests = append(manifests, repo.Index)
		blobs = append(append(blobs, repo.Receipt), repo.Extra...)
		for _, file := range repo.MetaFiles() {
			blobs = append(blobs, file.ID)
		}
		for _, masked := range repo.Masked {
			blobs = append(blobs, masked.As)
		}
		blobs = append(blobs, repo.Twins...)
	}
	return manifests, blobs
}
