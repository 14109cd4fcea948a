package source

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/tree"
)

// checkSize refuses a tree that is too large before any of it is hashed.
func (t *builder) checkSize(context.Context) error {
	counts := func(f *file) bool { return !f.IsFolder() && f.Note != noteSuspect && !f.withheld() }
	var total int64
	for i := range t.files {
		if f := &t.files[i]; counts(f) {
			total += f.Stat.Size
		}
	}
	if total <= t.MaxSize {
		return nil
	}
	var sent tree.Manifest
	for i := range t.files {
		f := &t.files[i]
		if counts(f) {
			f.verdict = t.byGlob(f.Path)
			if f.withheld() {
				total -= f.Stat.Size
			}
		}
		if counts(f) {
			sent = append(sent, tree.Entry{Path: f.Path, Version: f.Version()})
		}
	}
	if total <= t.MaxSize {
		return nil
	}
	var largest []string
	for _, part := range Largest(sent, 3) {
		largest = append(largest, fmt.Sprintf("%q (%s)", part.Path, FormatSize(part.Size)))
	}
	return fault.New(fault.Refused, "the files come to %s, over the limit of %s, so nothing was sent; the largest: %s",
		FormatSize(total), FormatSize(t.MaxSize), strings.Join(largest, ", ")).
		WithKind(fault.TooLarge).
		WithHint("ignore them in .gitignore, leave them with --withhold GLOB, " +
			"show the node's own copy with --mount PATH, or raise --max-size")
}

// byGlob returns the verdict of the user's own globs. They are the only rules that withhold a file whatever it
// holds.
func (t *builder) byGlob(path string) secret.Verdict {
	return t.Rules.Examine(path, secret.Uncommitted, nil).Verdict
}

// Part is a file or folder and the bytes in it.
type Part struct {
	Path string
	Size int64
}

// Largest returns up to n of the largest things at the top of a tree. A folder
// that is nearly all one thing is named by that thing.
func Largest(files tree.Manifest, n int) []Part {
	parts := partsOf(files, "")
	parts = parts[:min(n, len(parts))]
	for i := range parts {
		for strings.HasSuffix(parts[i].Path, "/") {
			inner := partsOf(files, parts[i].Path)
			if len(inner) == 0 || inner[0].Size < parts[i].Size-parts[i].Size/10 {
				break
			}
			parts[i] = inner[0]
		}
	}
	return parts
}

func partsOf(files tree.Manifest, folder string) (parts []Part) {
	sizes := map[string]int64{}
	for _, e := range files.Under(folder) {
		if e.Size > 0 {
			name := strings.SplitAfterN(e.Path[len(folder):], "/", 2)[0]
			sizes[folder+name] += e.Size
		}
	}
	for _, path := range slices.Sorted(maps.Keys(sizes)) {
		parts = append(parts, Part{path, sizes[path]})
	}
	slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Compare(b.Size, a.Size) })
	return parts
}

// FormatSize writes a count of bytes for people.
func FormatSize(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/(1<<10), 0
	for ; size >= 1<<10; unit++ {
		size /= 1 << 10
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}
