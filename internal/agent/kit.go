package agent

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/secret"
)

// Limits on what is carried. The rest is left out, and the user is told.
const (
	maxKitBytes   = 64 << 20
	maxKitEntries = 10_000
)

// passedOver are folders that skills have and agents do not read, or write themselves.
var passedOver = []string{".git", "node_modules", ".venv", "__pycache__", ".system", ".DS_Store"}

// A Kit is what the user has told an agent at home: instructions, skills and
// model settings, less what the secret rules withhold.
type Kit struct {
	home    *Home
	profile *Profile
	access  *Access
	rules   *secret.Rules

	files          []protocol.HomeFile
	kept           Settings
	bytes, entries int
}

// Kit reads it. What cannot be read or must stay is left out with a notice.
func (h *Home) Kit(p *Profile, access *Access, rules *secret.Rules) *Kit {
	k := &Kit{home: h, profile: p, access: access, rules: rules, kept: Settings{}}
	for _, glob := range p.Carry {
		folder, pattern := path.Split(glob)
		dir, _ := h.locate(p, path.Clean(folder))
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			k.carry(filepath.Join(dir, name), folder+name, nil)
		}
	}
	if k.full() {
		h.Notice("%s has more than %d MiB or %d files of instructions and skills; the rest stays here", p.Name, maxKitBytes>>20, maxKitEntries)
	}
	for _, file := range slices.Sorted(maps.Keys(p.Keep)) {
		values, err := h.readSettings(p, file)
		values = pick(values, p.Keep[file])
		if content, _ := encode(file, values); err != nil {
			k.leaveOut(file, err)
		} else if len(values) > 0 && k.mayTravel(file, content, file) {
			k.kept[file] = values
		}
	}
	return k
}

func (h *Home) readSettings(p *Profile, file string) (table, error) {
	full, _ := h.locate(p, file)
	content, err := readFile(full)
	if err != nil {
		return nil, err
	}
	return decode(file, content)
}

func (k *Kit) full() bool { return k.bytes > maxKitBytes || k.entries > maxKitEntries }

func (k *Kit) leaveOut(name string, why error) {
	if !errors.Is(why, fs.ErrNotExist) {
		k.home.Notice("~/%s stays here: %v", name, why)
	}
}

// carry follows symlinks, since people keep these files in a repository of
// their own. above are the folders that lead here, to tell a loop by.
func (k *Kit) carry(from, name string, above []string) {
	if k.entries++; k.full() || slices.Contains(passedOver, path.Base(name)) {
		return
	}
	real, err := filepath.EvalSymlinks(from)
	if err != nil || slices.Contains(above, real) {
		return
	}
	info, err := os.Stat(real)
	if err == nil && info.IsDir() {
		var entries []fs.DirEntry
		entries, err = os.ReadDir(real)
		for _, entry := range entries {
			k.carry(filepath.Join(real, entry.Name()), name+"/"+entry.Name(), append(above, real))
		}
	} else if err == nil {
		var content []byte
		if content, err = readFile(real); err == nil && k.mayTravel(name, content, name, real[1:]) {
			k.bytes += len(content)
			k.files = append(k.files, protocol.HomeFile{Path: name, Content: content, Executable: info.Mode()&0o100 != 0})
		}
	}
	if err != nil {
		k.leaveOut(name, err)
	}
}

// mayTravel judges content under each of its paths.
func (k *Kit) mayTravel(name string, content []byte, paths ...string) bool {
	const shortestKey = 12 // a shorter one may be a common word
	for _, key := range k.access.Keys {
		if len(key.Secret) >= shortestKey && bytes.Contains(content, []byte(key.Secret)) {
			k.home.Notice("withheld ~/%s (it holds %s)", name, key.Name)
			return false
		}
	}
	for _, path := range paths {
		// A bytes.Reader has no errors.
		if verdict, _ := k.rules.Judge(secret.File{Path: path, Content: bytes.NewReader(content)}); verdict.Rule != "" && !k.rules.Allowed(name) {
			k.home.Notice("withheld ~/%s (%s)", name, verdict.Rule)
			return false
		}
	}
	return true
}

// IsLogin reports whether Furnish writes a placeholder at path, where the user's own file is withheld.
func (k *Kit) IsLogin(path string) bool { return k.access.Set[path] != nil && k.rules.Suspect(path) }

// Furnish returns what the node is to put in the sandbox. dirs are the folders
// inside that the agent may be started in.
func (k *Kit) Furnish(dirs []string, contained bool) (protocol.Agent, error) {
	p := k.profile
	eachDir := func(text string) (texts []string) {
		for _, dir := range dirs {
			texts = append(texts, strings.ReplaceAll(text, "{dir}", dir))
		}
		return slices.Compact(texts)
	}
	var all Additions
	all.Set.Add(k.kept)
	if all.fill(p.Additions, eachDir); contained {
		all.fill(p.Contained.Additions, eachDir)
	}
	all.Set.Add(k.access.Set)
	agent := protocol.Agent{Profile: p.Name, Env: slices.Concat(all.Env, k.access.Env), Clear: p.State, Files: slices.Clone(k.files), Conversation: p.Resume.Files}
	for _, file := range slices.Sorted(maps.Keys(all.Set)) {
		content, err := encode(file, all.Set[file])
		if err != nil {
			return agent, err
		}
		agent.Files = append(agent.Files, protocol.HomeFile{Path: file, Content: content})
	}
	return agent, nil
}
