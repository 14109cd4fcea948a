package source

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// The file system at home may treat several spellings as one name, and may lack symlinks or executable bits. A
// sandbox's file system does neither. The code in this file makes git behave the same on both.

// otherIgnores is where the other spellings of the ignore rules lie in .git inside.
const otherIgnores = "info/other-spellings"

// Respell returns a full path with each name as its folder lists it. Where letter
// case does not count, a shell's $PWD has the names as they were typed.
func Respell(path string) string {
	parent, name := filepath.Split(path)
	if name == "" || parent == "" {
		return path
	}
	parent = Respell(filepath.Clean(parent))
	path = filepath.Join(parent, name)
	if !hasOtherSpellings(path) {
		return path
	}
	entries, _ := os.ReadDir(parent) // a folder that cannot be listed leaves the name as typed
	if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == name }) {
		return path
	}
	fold := func(text string) string { return norm.NFC.String(cases.Fold().String(norm.NFD.String(text))) }
	for _, entry := range entries {
		if fold(entry.Name()) == fold(name) {
			return filepath.Join(parent, entry.Name())
		}
	}
	return path
}

// hasOtherSpellings reports whether another spelling of path's last name leads to something too.
func hasOtherSpellings(path string) bool {
	parent, name := filepath.Split(path)
	others := []string{strings.ToUpper(name), strings.ToLower(name), norm.NFC.String(name), norm.NFD.String(name)}
	return slices.ContainsFunc(others, func(other string) bool { return other != name && state.Exists(parent+other) })
}

// folding says how git at home compares names in the repository.
func (r *repo) folding() ignore.Folding {
	return ignore.Folding{Case: r.config.Bool("core.ignorecase"), Unicode: r.config.Bool("core.precomposeunicode")}
}

// plainFolding says how git would compare names in a plain folder, if `git init` were run there.
func plainFolding(root string) ignore.Folding {
	return ignore.Folding{Case: state.Exists(root + "/.GITIGNORE"), Unicode: runtime.GOOS == "darwin"}
}

// fileSystemInside returns the git settings that describe the sandbox's file system. top is the repository's path
// there.
//
// If home has no executable bits or symlinks, its files may differ from the index in those, and they are sent as
// they are. Only in that case does git in the sandbox ignore them too, so that its status is the same as at home.
func (r *repo) fileSystemInside(top string) git.Config {
	modes := r.isOn("core.filemode") || !r.differsFromIndex(func(index, disk object.Mode) bool { return index.IsFile() && disk.IsFile() })
	linkAsFile := func(index, disk object.Mode) bool { return index == object.Symlink && disk.IsFile() }
	links := r.isOn("core.symlinks") || !r.differsFromIndex(linkAsFile)
	settings := git.Config{
		{Key: "core.ignorecase", Value: "false"},
		{Key: "core.filemode", Value: strconv.FormatBool(modes)},
		{Key: "core.symlinks", Value: strconv.FormatBool(links)},
	}
	if r.folding() != (ignore.Folding{}) {
		settings = append(settings, git.Setting{Key: "core.excludesfile", Value: top + ".git/" + otherIgnores})
	}
	return settings
}

// isOn reads a switch of git's that is on by default.
func (r *repo) isOn(key string) bool {
	return r.config.Bool(key) || !r.config.Has(key)
}

// differsFromIndex reports whether a tracked file has another mode than its entry, in a way that counts.
func (r *repo) differsFromIndex(counts func(index, disk object.Mode) bool) bool {
	for i, f := range r.files {
		if f == nil {
			continue
		}
		index := r.index.Entries[i].Mode
		if disk := f.Stat.GitMode(); disk != index && counts(index, disk) {
			return true
		}
	}
	return false
}

// addOtherSpellings extends the files of .git as it is to be inside, so that ignore
// rules and attributes match there what they match at home.
func (r *repo) addOtherSpellings(files map[string][]byte) {
	folding := r.folding()
	if folding == (ignore.Folding{}) {
		return
	}
	ignores := folding.OtherIgnores("", r.excludes)
	for _, f := range r.ruleFiles(".gitignore") {
		ignores = append(ignores, folding.OtherIgnores(tree.Parent(f.Path[len(r.path):]), r.readRules(f))...)
	}
	attributes := folding.OtherAttributes("", files[userAttributes])
	for _, f := range r.ruleFiles(".gitattributes") {
		attributes = append(attributes, folding.OtherAttributes(tree.Parent(f.Path[len(r.path):]), r.readRules(f))...)
	}
	files[otherIgnores] = ignores
	files[userAttributes] = slices.Concat(attributes, folding.OtherAttributes("", files["info/attributes"]), files[userAttributes])
}

// ruleFiles returns the repository's files of one name that travel as they are, outer ones first.
func (r *repo) ruleFiles(name string) (found []*file) {
	all := r.t.filesUnder(r.path)
	for i := range all {
		f := &all[i]
		if tree.Base(f.Path) == name && f.repo == r && f.Stat.GitMode().IsFile() && !f.withheld() {
			found = append(found, f)
		}
	}
	slices.SortStableFunc(found, func(a, b *file) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	return found
}

// readRules returns a file of rules, or nil if it cannot be read or holds a secret.
func (r *repo) readRules(f *file) (content []byte) {
	if r.t.dir != nil {
		content = r.t.dir.ReadRules(f.Path)
	} else {
		_, content, _ = object.ReadAll(r.objects, f.ID, tree.MaxRuleFile) // git passes over rules that it cannot read, too
	}
	if holdsSecret(string(content)) {
		return nil
	}
	return content
}
