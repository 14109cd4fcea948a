package result

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// store writes files of raw bytes to the user's repository as `git add` would,
// and gives each the id that it is stored under. Conversions follow the
// checkout's own attributes and run in it, so no file of the result is ever run.
func (b *brancher) store(files overlay) error {
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(path string) bool { return !files[path].Exists() })
	if len(paths) == 0 {
		return nil
	}
	config, err := b.git.Config(b.ctx)
	if err != nil {
		return err
	}
	attributes, err := b.git.Attributes(b.ctx, paths, "filter", "ident", "working-tree-encoding", "text", "eol", "crlf")
	if err != nil {
		return err
	}
	var plain []object.ID
	for i, path := range paths {
		version := files[path]
		known := b.head[path]
		if config.Get("core.filemode") != "" && !config.Bool("core.filemode") && version.Mode.IsFile() && known.Mode.IsFile() {
			version.Mode = known.Mode
		}
		filtered := strings.Join(attributes[i][:3], "") != ""
		lineEndings := strings.Join(attributes[i][3:], "") != "" || config.Bool("core.autocrlf")
		guessed := attributes[i][3] == "auto" || strings.Join(attributes[i][3:], "") == ""
		// A conversion costs a process, so it is made only where it can change something.
		if version.Mode.IsFile() && (filtered || lineEndings && b.mayHoldCR(version.ID) && (!guessed || !b.committedWithCRLF(path))) {
			if version.ID, err = b.convert(path, version.ID); err != nil {
				return err
			}
		} else {
			plain = append(plain, version.ID)
		}
		files[path] = version
	}
	slices.SortFunc(plain, object.ID.Compare)
	return unpack(b.ctx, b.git, b.content(), b.base.Hash, slices.Compact(plain))
}

func (b *brancher) mayHoldCR(id object.ID) bool {
	_, content, err := object.ReadAll(b.content(), id, 1<<20)
	return err != nil || bytes.IndexByte(content, '\r') >= 0
}

// committedWithCRLF is git's rule for not guessing at a file's line endings,
// which hash-object does not apply, since it reads no index.
func (b *brancher) committedWithCRLF(path string) bool {
	staged := b.index.Find(path)
	if !staged.Mode.IsFile() {
		return false
	}
	_, content, _ := object.ReadAll(b.base, staged.ID, maxParsed)
	return bytes.Contains(content, []byte("\r\n"))
}

func (b *brancher) convert(path string, id object.ID) (object.ID, error) {
	// After a filter, placeholders could no longer be seen.
	restored, err := b.restore(path, tree.Version{Mode: object.File, ID: id})
	if err != nil {
		return id, err
	}
	content, err := b.content().Open(restored.ID)
	if err != nil {
		return id, err
	}
	defer content.Close()
	var out strings.Builder
	if err := b.git.Stream(b.ctx, content, &out, "hash-object", "-w", "--stdin", "--path="+path); err != nil {
		return id, err
	}
	return object.ParseID(strings.TrimSpace(out.String()))
}
