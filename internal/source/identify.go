package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// Marks in the stat cache. They hold while the root's ID, which sums up the
// secret rules, the known values and the attributes, stays the same.
const (
	// markAsked says that the next four are known.
	markAsked = 1 << iota
	// markConverted is on a file that git may store as other bytes of the same size.
	markConverted
	markFiltered
	markEncrypted
	markLFS
	// markCleared says that the content has passed the secret rules by itself.
	markCleared
	// markClearedIfCommitted says that it has passed those for committed files.
	markClearedIfCommitted
	// markHarvested says that the ledger has the file's values, if it is a secret.
	markHarvested

	contentMarks = markCleared | markClearedIfCommitted | markHarvested
)

// cacheID is the root's ID for the marks that hold under these known values.
func (t *taking) cacheID(digest string) object.ID {
	return object.SHA256.Sum(object.Blob, []byte(t.attributesKey+digest))
}

// markKnown has the files that were cleared looked at again, if there are new values to look for.
func (t *taking) markKnown(digest string) {
	if id := t.cacheID(digest); id != t.cache.ID {
		t.cache.ID = id
		for i := range t.files {
			t.files[i].Mark &^= markCleared
		}
	}
}

// learnAttributes marks the files that git converts. It asks git only where an
// attributes file mentions a conversion, and only about files that are new to it.
func (t *taking) learnAttributes(ctx context.Context) error {
	texts := map[*repo][]byte{}
	for i := range t.files {
		if f := &t.files[i]; f.repo != nil && strings.HasSuffix(f.Path, ".gitattributes") {
			texts[f.repo] = append(append(texts[f.repo], f.Path...), t.dir.ReadRules(f.Path)...)
		}
	}
	inputs := strconv.AppendBool([]byte(t.Rules.Fingerprint()), t.NoProjectConfig)
	for _, r := range t.repos {
		text := bytes.Join([][]byte{
			texts[r], readSmall(r.CommonDir, "info/attributes"), r.userFile(ctx, "core.attributesfile", "attributes"), readSmall("/etc/gitattributes"),
		}, nil)
		// Git also obeys attributes files that are ignored, or only in the index.
		if unlocked(r.config) {
			text = append(text, "filter"...)
		}
		texts[r], inputs = text, append(append(inputs, r.path+"\x00"...), text...)
		r.converts = len(text) > 0 || r.config.Bool("core.autocrlf")
	}
	t.attributesKey = state.Key(string(inputs))
	if id := t.cacheID(t.ledger.Known(secret.Uncommitted).Digest); id != t.cache.ID {
		t.cache.ID = id
		for i := range t.files {
			t.files[i].Mark = 0
		}
	}
	for _, r := range t.repos {
		if text := string(texts[r]); strings.Contains(text, "filter") || strings.Contains(text, "ident") || strings.Contains(text, "encoding") {
			if err := r.askAttributes(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// own returns the regular files of the repository for which want holds, and their paths in it.
func (r *repo) own(want func(*file) bool) (files []*file, paths []string) {
	under := r.t.filesUnder(r.path)
	for i := range under {
		if f := &under[i]; f.repo == r && !f.withheld() && f.Stat.GitMode().IsBlob() && want(f) {
			files, paths = append(files, f), append(paths, f.Path[len(r.path):])
		}
	}
	return files, paths
}

func (r *repo) askAttributes(ctx context.Context) error {
	files, paths := r.own(func(f *file) bool { return f.Mark&markAsked == 0 && f.Stat.GitMode().IsFile() })
	if len(files) == 0 {
		return nil
	}
	values, err := r.Attributes(ctx, paths, "filter", "ident", "working-tree-encoding")
	if err != nil {
		return err
	}
	for i, f := range files {
		filter := values[i][0]
		if f.Mark |= markAsked; strings.Join(values[i], "") != "" {
			f.Mark |= markConverted
		}
		if filter != "" {
			f.Mark |= markFiltered
		}
		if encrypts(filter) && (!r.t.NoProjectConfig || unlocked(r.config)) {
			f.Mark |= markEncrypted
		}
		if filter == "lfs" {
			f.Mark |= markLFS
		}
	}
	return nil
}

func encrypts(filter string) bool { return strings.HasPrefix(filter, "git-crypt") || filter == "crypt" }

// unlocked reports whether a repository's config has a filter that decrypts files.
func unlocked(config git.Config) bool {
	return slices.ContainsFunc(config, func(s git.Setting) bool {
		section, filter, _ := splitKey(s.Key)
		return section == "filter" && encrypts(filter)
	})
}

// identify gives each tracked file an id, and learns whether git takes it for modified.
func (t *taking) identify(ctx context.Context) error {
	for _, r := range t.repos {
		r.takeIDsFromIndex(ctx)
		files, _ := r.own(func(f *file) bool { return f.ID.IsZero() && f.entry != nil })
		err := each(ctx, files, func(f *file) error {
			if content, err := t.dir.Open(f.Path); err == nil { // examine reports what cannot be read
				defer content.Close()
				if id, err := content.Sum(t.Hash()); err == nil {
					f.setContent(content.Stat, id)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		r.askStoredForms(ctx)
	}
	return nil
}

// each calls do for every file, from several goroutines.
func each(ctx context.Context, files []*file, do func(*file) error) error {
	return tree.InParallel(ctx, runtime.GOMAXPROCS(0), len(files), func(i int) error { return do(files[i]) })
}

// setContent records what was read, which may be newer than what the scan saw.
func (f *file) setContent(stat tree.Stat, id object.ID) {
	if stat != f.Stat || !f.ID.IsZero() && id != f.ID {
		f.clean = false
		f.Mark &^= contentMarks
	}
	if f.Unsure && f.entry != nil && id != f.entry.ID {
		f.clean = false // the index was misled by the file's status
	}
	f.Stat, f.ID = stat, id
}

// takeIDsFromIndex spares hashing the files that the index vouches for. Line
// endings change a file's size, so a blob of the same size, with no other
// conversion, has the same bytes.
func (r *repo) takeIDsFromIndex(ctx context.Context) {
	files, _ := r.own(func(f *file) bool { return f.ID.IsZero() && f.clean && !f.Unsure && f.Mark&markConverted == 0 })
	var bytes int64
	names := make([]string, len(files))
	for i, f := range files {
		names[i], bytes = f.entry.ID.String(), bytes+f.Stat.Size+4<<10
	}
	// Hashing a little is faster than starting git.
	if bytes < 1<<20 {
		return
	}
	blobs, _ := r.Describe(ctx, names) // what git does not answer for is hashed
	for i, blob := range blobs {
		if f := files[i]; blob.ID == f.entry.ID && blob.Size == f.Stat.Size {
			f.ID = blob.ID
		}
	}
}

// lfsPointer returns the id of the pointer that Git LFS makes of a file, or zero.
// Its own filter cannot be asked: that copies the file into the repository.
func (t *taking) lfsPointer(f *file) object.ID {
	content, err := t.dir.Open(f.Path)
	if err != nil {
		return object.ID{}
	}
	defer content.Close()
	digest := sha256.New()
	size, err := io.Copy(digest, content)
	if err != nil || content.Stat != f.Stat {
		return object.ID{}
	}
	return t.Hash().Sum(object.Blob, fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", digest.Sum(nil), size))
}

// askStoredForms settles the files that differ from their blobs and that git
// would convert to compare: those that were touched and kept their size.
func (r *repo) askStoredForms(ctx context.Context) {
	if !r.converts || r.foreign {
		return
	}
	settings := fmt.Sprintf("%q", slices.DeleteFunc(slices.Clone(r.config), func(s git.Setting) bool {
		return s.Key != "core.autocrlf" && !strings.HasPrefix(s.Key, "filter.")
	}))
	key := func(f *file) string { return state.Key(f.Path, f.ID.String(), r.t.attributesKey, settings) }
	stored := map[string]object.ID{}
	files, paths := r.own(func(f *file) bool {
		e := f.entry
		if e == nil || f.clean || f.ID == e.ID || f.ID.IsZero() || !e.Mode.IsFile() || !f.Stat.GitMode().IsFile() ||
			e.Flags&(object.StageMask|object.IntentToAdd) != 0 || e.Stat.Size != 0 && e.Stat.Size != uint32(f.Stat.Size) {
			return false
		}
		id, known := r.memo.Stored[key(f)]
		if !known && f.Mark&markLFS != 0 {
			id, known = r.t.lfsPointer(f), true
		}
		if known {
			stored[key(f)], f.clean = id, id == e.ID
		}
		return !known
	})
	if len(files) > 0 {
		// If a filter fails, its files count as modified, as they do for git.
		if ids, _ := r.StoredIDs(ctx, paths); len(ids) == len(files) {
			for i, f := range files {
				stored[key(f)], f.clean = ids[i], ids[i] == f.entry.ID
			}
		}
	}
	if !maps.Equal(stored, r.memo.Stored) {
		r.memo.Stored, r.memoChanged[memoOther] = stored, true
	}
}
