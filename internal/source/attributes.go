package source

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/state"
)

// learnAttributes marks the files that git converts. It asks git only where an
// attributes file mentions a conversion, and only about files that are new to it.
func (t *builder) learnAttributes(ctx context.Context) error {
	texts := map[*repo][]byte{}
	for i := range t.files {
		if f := &t.files[i]; f.repo != nil && strings.HasSuffix(f.Path, ".gitattributes") {
			texts[f.repo] = append(append(texts[f.repo], f.Path...), t.dir.ReadRules(f.Path)...)
		}
	}
	inputs := strconv.AppendBool([]byte(t.Rules.Fingerprint()), t.NoProjectConfig)
	for _, r := range t.repos {
		text := bytes.Join([][]byte{
			texts[r], readSmall(r.CommonDir, "info/attributes"), r.userFile(ctx, "core.attributesfile", "attributes"),
			readSmall("/etc/gitattributes"),
		}, nil)
		// Git also obeys attributes files that are ignored, or only in the index.
		if unlocked(r.config) {
			text = append(text, "filter"...)
		}
		texts[r] = text
		inputs = append(inputs, r.path+"\x00"...)
		inputs = append(inputs, text...)
		r.converts = len(text) > 0 || r.config.Bool("core.autocrlf")
	}
	t.attributesKey = state.Key(string(inputs))
	if id := t.cacheID(t.ledger.Known().Digest); id != t.cache.ID {
		t.cache.ID = id
		for i := range t.files {
			t.files[i].Mark = 0
		}
	}
	for _, r := range t.repos {
		text := string(texts[r])
		if strings.Contains(text, "filter") || strings.Contains(text, "ident") || strings.Contains(text, "encoding") {
			if err := r.askAttributes(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *repo) askAttributes(ctx context.Context) error {
	files, paths := r.filesWhere(func(f *file) bool { return f.Mark&markAsked == 0 && f.Stat.GitMode().IsFile() })
	if len(files) == 0 {
		return nil
	}
	values, err := r.Attributes(ctx, paths, "filter", "ident", "working-tree-encoding")
	if err != nil {
		return err
	}
	for i, f := range files {
		filter := values[i][0]
		f.Mark |= markAsked
		if strings.Join(values[i], "") != "" {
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
