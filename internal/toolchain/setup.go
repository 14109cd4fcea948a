package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/tree"
)

// deepest is how many folders down a project is looked for.
const deepest = 2

// Glance returns the project that the top levels of the folder root show. It needs no snapshot.
func Glance(root string) *Project {
	const mostFolders = 500
	var files tree.Manifest
	folders := []string{""}
	for i := 0; i < min(len(folders), mostFolders); i++ {
		entries, _ := os.ReadDir(filepath.Join(root, folders[i]))
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() {
				files = append(files, tree.Entry{Path: folders[i] + name})
			} else if strings.Count(folders[i], "/") < deepest && name[0] != '.' && !slices.Contains(skippedFolders, name) {
				folders = append(folders, folders[i]+name+"/")
			}
		}
	}
	files.Sort()
	p := new(Project)
	p.Add(files)
	return p
}

// Setup proposes a shell command that installs what the project depends on,
// or is "". For each language it takes the projects that lie nearest the root.
func (p *Project) Setup() string {
	const mostSteps = 8
	depth := func(f manifestFile) int { return strings.Count(f.Path, "/") }
	files := slices.DeleteFunc(slices.Clone(p.files), func(f manifestFile) bool {
		return f.install == ""
	})
	// In one folder, a lockfile comes before requirements.txt, and that before a manifest that locks nothing.
	rank := func(f manifestFile) int {
		switch {
		case !f.locks:
			return 2
		case strings.HasPrefix(f.install, pipInstall):
			return 1
		}
		return 0
	}
	slices.SortStableFunc(files, func(a, b manifestFile) int { return cmp.Or(depth(a)-depth(b), rank(a)-rank(b)) })
	var taken []manifestFile
	var steps []string
	for _, f := range files {
		if len(steps) == mostSteps || slices.ContainsFunc(taken, func(outer manifestFile) bool {
			return family(outer.language) == family(f.language) && strings.HasPrefix(f.Path, tree.Parent(outer.Path))
		}) {
			continue
		}
		step := f.install
		if folder := tree.Parent(f.Path); folder != "" {
			step = "(cd " + Quote("./"+folder) + " && " + step + ")"
		}
		taken = append(taken, f)
		steps = append(steps, step)
	}
	return strings.Join(steps, " && ")
}

// skippedFolders hold samples, dependencies or build output, and no project of the user's.
var skippedFolders = []string{
	"testdata", "fixtures", "examples", "docs", "vendor", "node_modules", "third_party", "target", "dist", "build", "venv",
}

// Quote returns text as a single word for a shell.
func Quote(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=@%:,./") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
