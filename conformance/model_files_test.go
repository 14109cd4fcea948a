//go:build linux

package conformance

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The model's files: how they are read, edited and damaged.

// A set has paths or tokens.
type set map[string]bool

func (s set) without(other set) set {
	rest := maps.Clone(s)
	maps.DeleteFunc(rest, func(member string, _ bool) bool { return other[member] })
	return rest
}

func (s set) String() string { return fmt.Sprint(slices.Sorted(maps.Keys(s))) }

var tokenPattern = regexp.MustCompile(`\bt\d+\b`)

func tokensIn(content string) set {
	tokens := set{}
	for _, token := range tokenPattern.FindAllString(content, -1) {
		tokens[token] = true
	}
	return tokens
}

// A fileSet has the content of each file, by path. No file of the model's is empty.
type fileSet map[string]string

func (f fileSet) tokens() set { return tokensIn(strings.Join(slices.Collect(maps.Values(f)), "\n")) }

func (f fileSet) pathOf(token string) string {
	for path, content := range f {
		if tokensIn(content)[token] {
			return path
		}
	}
	return ""
}

// differences lists the paths at which f and other differ.
func (f fileSet) differences(other fileSet) []string {
	paths := slices.Concat(slices.Collect(maps.Keys(f)), slices.Collect(maps.Keys(other)))
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return f[path] == other[path] })
}

func (m *model) readCheckout() fileSet {
	files, root := fileSet{}, os.DirFS(m.dir)
	m.check(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if path == ".git" {
			return fs.SkipDir
		} else if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(root, path)
		files[path] = string(content)
		return err
	}))
	return files
}

const (
	reportMiddle = "edited"
	reportEnd    = "reported"
)

// reporting wraps a command's edits so that it prints its files before and after them. It also signs its workspace.
func reporting(name, edits string) string {
	const list = "{ grep -r --exclude-dir=.git '' . || true; }"
	return strings.Join([]string{"echo " + name + " >~/signed", list, edits, "echo " + reportMiddle, list, "echo " + reportEnd}, "; ")
}

func parseReport(report string) (found, left fileSet) {
	found, left = fileSet{}, fileSet{}
	files := found
	for line := range strings.Lines(report) {
		if path, content, isFile := strings.Cut(strings.TrimPrefix(line, "./"), ":"); isFile {
			files[path] += content
		} else {
			files = left
		}
	}
	return found, left
}

// Few paths make for many conflicts. The first rules ignore lib/ and *.log.
var (
	modelPaths  = []string{"a", "b", "src/c", "n", "m", "src/new", "lib/u", "src/lib/u", "x.log", "src/y.log", "notes/plan"}
	ignoreFiles = []string{".gitignore", "src/.gitignore", "notes/.gitignore"}
)

func isIgnoreFile(path string) bool { return slices.Contains(ignoreFiles, path) }

// ignored asks git which of the model's paths the user's rules cover.
func (m *model) ignored() set {
	paths := set{}
	for path := range strings.FieldsSeq(m.start(slices.Concat([]string{"git", "check-ignore"}, modelPaths, ignoreFiles)...).wait().stdout) {
		paths[path] = true
	}
	return paths
}

// newToken returns a line with a token, which in an ignore file is a comment.
func (m *model) newToken() string {
	m.tokenCount++
	return fmt.Sprint("# t", m.tokenCount)
}

func appending(path string, lines ...string) string {
	script := fmt.Sprintf(`printf '%s\n' >>%s`, strings.Join(lines, `\n`), path)
	if folder := filepath.Dir(path); folder != "." {
		return "mkdir -p " + folder + "; " + script
	}
	return script
}

// edit returns a script for either side. Edits at the top and at the end of one file merge, and two at one end conflict.
func (m *model) edit() string {
	path := m.random.pick(modelPaths...)
	switch m.random.IntN(12) {
	case 0:
		return "rm -f " + path
	case 1, 2, 3:
		return fmt.Sprintf("if test -f %[1]s; then sed -i '1i %s' %[1]s; fi", m.random.pick(modelPaths[:3]...), m.newToken())
	case 4:
		return appending(".gitignore", m.newToken(), m.random.pick("n", "notes/", "lib/", "*.log", "!*.log", "!lib/", "!n"))
	case 5:
		return m.ruleAndFile()
	}
	return appending(path, m.newToken())
}

// ruleAndFile changes an ignore rule, and writes a file that the change hides or uncovers.
func (m *model) ruleAndFile() string {
	choices := []struct{ file, rule, path string }{
		{".gitignore", "!src/lib/", "src/lib/u"}, {"src/.gitignore", "!y.log", "src/y.log"},
		{"notes/.gitignore", "*", "notes/plan"}, {"src/.gitignore", "new", "src/new"},
	}
	c := choices[m.random.IntN(len(choices))]
	return appending(c.file, m.newToken(), c.rule) + "; " + appending(c.path, m.newToken())
}

const commitAll = "git add -A; git commit -q --allow-empty -m all"

func (m *model) homeEdit() string {
	switch m.random.IntN(12) {
	case 0, 1:
		return commitAll
	case 2:
		return "rm -f " + m.random.pick(ignoreFiles...)
	}
	return m.edit()
}

func (m *model) commandEdits() string {
	edits := []string{"true"}
	for range m.random.IntN(4) {
		edits = append(edits, m.edit())
	}
	if m.random.IntN(10) == 0 {
		edits = append(edits, commitAll)
	}
	return strings.Join(edits, "; ")
}

// damageMark is what damage writes. It passes for a token, which nobody wrote.
const damageMark = "t0"

// damageIdleWorkspaces does what a tmp cleaner, or a careless user of the node, would.
func (m *model) damageIdleWorkspaces() {
	path := m.random.pick(append([]string{".gitignore"}, modelPaths[:6]...)...)
	const inTree = "cd root/*; "
	script := m.random.pick(inTree+"rm -f "+path, inTree+"rm -f "+path, inTree+appending(path, "# "+damageMark),
		inTree+"rm -rf src", inTree+"rm -rf .git", "rm -rf root", "truncate -cs 9 stat-*", "truncate -cs 0 ledger")
	m.tell("in each idle workspace: %s", script)
	for _, dir := range m.globOnNode(everyWorkspace) {
		signed, _ := os.ReadFile(dir + "/home/signed")
		if !slices.ContainsFunc(m.inSandboxes(), func(w *work) bool { return string(signed) == w.name+"\n" }) {
			m.start("sh", "-ec", `cd "$0"; `+script, dir).wait() // earlier damage may have taken its target
		}
	}
}

// damage cuts short, overwrites or deletes the files that find selects in the state folder.
func (m *model) damage(selection string) {
	how := m.random.pick(`truncate -s 0 "$f"`, `truncate -s -5 "$f"`, `rm "$f"`,
		`printf damage | dd of="$f" bs=1 seek=20 conv=notrunc status=none`)
	script := fmt.Sprintf(`find "$FERRY_HOME"/%s -type f | while read -r f; do chmod u+w "$f"; %s; done`, selection, how)
	m.tell("%s", script)
	m.start("sh", "-c", script).wait() // there may be nothing to find yet
}

func (m *model) damageHomeCaches() { m.damage("checkouts/* -maxdepth 1 ! -name last ! -name spoiled") }

func (m *model) damageStores() {
	m.damage("node/stores/*/*/" + m.random.pick("manifests", "blobs", "history", "latest"))
}
