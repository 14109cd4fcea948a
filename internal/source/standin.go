package source

import (
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// StandIn sends content, one way, in the place of a file that is withheld, ignored or absent. It must be called
// before Keep and Ship.
func (s *Snapshot) StandIn(path string, content []byte, mode object.Mode) error {
	refuse := func(why, hint string) error {
		return fault.New(fault.Usage, "--stand-in: %q %s", path, why).WithHint("%s", hint)
	}
	withheld := slices.ContainsFunc(s.Withheld, func(w runs.Withheld) bool { return w.Path == path && !w.Past })
	switch sent := s.Manifest.Find(path); {
	case tree.CheckPath(path) != nil || strings.Contains(strings.ToLower("/"+path+"/"), "/.git/"):
		return refuse("is no file of the checkout", "give a path in the checkout, outside .git")
	case s.Manifest.Find(path + "/").Exists():
		return refuse("is a folder", "name a file in it")
	case sent.Exists() && sent.Flags&protocol.OneWay == 0 && !withheld:
		return refuse("is not withheld, so it travels itself", "keep it at home with --withhold, or leave out --stand-in")
	}
	batch := s.snapshotStore.Blobs.NewBatch()
	defer batch.Discard()
	id, err := batch.AddBlob(content)
	if err != nil {
		return err
	}
	added := tree.Manifest{{Path: path, Version: tree.Version{Mode: mode, Flags: protocol.OneWay, ID: id, Size: int64(len(content))}}}
	for folder := tree.Parent(path); folder != "" && !s.Manifest.Find(folder).Exists(); folder = tree.Parent(folder) {
		if s.Manifest.Find(folder[:len(folder)-1]).Exists() {
			return refuse("lies below a file or symlink", "give its real path")
		}
		added = append(added, tree.Entry{Path: folder, Version: tree.Version{Mode: object.Folder, Flags: protocol.OneWay}})
	}
	added.Sort()
	s.Manifest = s.Manifest.Apply(tree.Patch(added))
	s.Files = s.Manifest.Key()
	s.hideFromGit(path)
	return batch.Commit()
}

// hideFromGit keeps `git commit -a` inside from taking a stand-in for an edit of a tracked file.
func (s *Snapshot) hideFromGit(path string) {
	for i := range s.Repos {
		inRepo, ok := strings.CutPrefix(path, s.Repos[i].Path)
		if version := s.Indexes[i].Find(inRepo); ok && version.Exists() {
			version.Flags |= uint8(object.AssumeUnchanged)
			s.Indexes[i] = s.Indexes[i].Apply(tree.Patch{{Path: inRepo, Version: version}})
			s.Repos[i].Index = s.Indexes[i].Key()
		}
	}
}
