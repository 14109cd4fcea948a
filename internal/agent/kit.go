package agent

import (
	"encoding/json"
	"errors"
	"fmt"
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

// skippedNames names the files and folders in skills that agents do not read, or that they write themselves.
var skippedNames = []string{".git", "node_modules", ".venv", "__pycache__", ".system", ".DS_Store"}

// A Kit holds the user's instructions, skills and model settings for an agent, without what the secret rules
// withhold.
type Kit struct {
	home    *Home
	profile *Profile
	access  *Access
	rules   *secret.Rules

	files          []protocol.HomeFile
	kept           Settings
	bytes, entries int
	// noticed holds the notices so far, so that none is repeated when the kit is packed again for another node.
	noticed map[string]bool
	// travels is what CarryProject was given, or nil before that.
	travels func(file string) bool
}

// A Place is a folder at home, and a glob for the path of its copy in the sandbox.
type Place struct{ Home, Inside string }

// Kit reads the user's kit for p. What cannot be read or must stay at home is left out with a notice, and secrets
// in the rest are masked.
func (h *Home) Kit(p *Profile, access *Access, rules *secret.Rules) *Kit {
	k := &Kit{home: h, profile: p, access: access, rules: rules, kept: Settings{}, noticed: map[string]bool{}}
	for _, glob := range p.Carry {
		for _, name := range k.matches(glob) {
			k.carry(k.atHome(name), name, nil)
		}
	}
	if k.full() {
		h.Notice("%s has more than %d MiB or %d files of instructions and skills; the rest stays here",
			p.Name, maxKitBytes>>20, maxKitEntries)
	}
	for file, values := range access.defaults {
		if len(values) > 0 {
			k.kept.Add(Settings{file: k.maskSettings("the settings of "+p.Name, file, values)})
		}
	}
	for _, glob := range slices.Sorted(maps.Keys(p.Keep)) {
		for _, file := range k.matches(glob) {
			k.keep(file, p.Keep[glob])
		}
	}
	if globs := p.Keep[codexConfig]; globs != nil {
		for _, file := range k.matches(".codex/*.config.toml") {
			k.keep(file, globs)
		}
	}
	return k
}

func (k *Kit) noticeOnce(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !k.noticed[line] {
		k.noticed[line] = true
		k.home.Notice("%s", line)
	}
}

func (k *Kit) atHome(name string) string {
	full, _ := k.home.locate(k.profile, name)
	return full
}

// matches returns the paths of the profile that exist at home and match glob.
func (k *Kit) matches(glob string) (names []string) {
	folder, pattern := path.Split(glob)
	names, _ = fs.Glob(os.DirFS(k.atHome(path.Clean(folder))), pattern)
	for i, name := range names {
		names[i] = folder + name
	}
	return names
}

// keep picks the settings of one file.
func (k *Kit) keep(file string, globs []string) {
	values, err := k.home.readSettings(k.profile, file)
	if err != nil {
		k.leaveOut(file, err)
		return
	}
	values = pick(values, globs)
	switch {
	case file == aiderConfig:
		values = k.withoutAiderKeys(values)
	case strings.HasPrefix(file, opencodeConfig):
		values = k.withOpencodeFiles(file, values)
	}
	if k.rules.Suspect(file) {
		content, _ := encode(file, values) // they have just been decoded
		if _, travels := k.screen("~/"+file, content, file); !travels {
			return
		}
	}
	if !k.rules.Allowed(file) {
		values = k.maskSettings("~/"+file, file, values)
	}
	// An empty file stands for a profile of codex's that has nothing to keep.
	if len(values) > 0 || strings.HasSuffix(file, ".config.toml") {
		k.kept.Add(Settings{file: values})
	}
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

// carry adds the file or folder at from to the kit as name. It follows symlinks, since people keep these files in
// a repository of their own. above lists the folders that lead here, to detect a loop.
func (k *Kit) carry(from, name string, above []string) {
	k.entries++
	if k.full() || slices.Contains(skippedNames, path.Base(name)) {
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
		k.carryFile(real, name, "~/"+name, name)
	}
	if err != nil {
		k.leaveOut(name, err)
	}
}

// carryFile adds the file at the resolved path real to the sandbox's home folder as name. Notices call it shown.
// The secret rules judge it both under its own path and under judgedAs.
func (k *Kit) carryFile(real, name, shown, judgedAs string) {
	content, err := readFile(real)
	if err != nil {
		k.noticeOnce("%s stays here: %v", shown, err)
		return
	}
	content, travels := k.screen(shown, content, judgedAs, real[1:])
	if !travels {
		return
	}
	info, err := os.Stat(real)
	k.bytes += len(content)
	k.files = append(k.files, protocol.HomeFile{Path: name, Content: content, Executable: err == nil && info.Mode()&0o100 != 0})
}

// IsLogin reports whether the kit writes a login with placeholders at path, where the user's own file is withheld.
func (k *Kit) IsLogin(path string) bool { return k.access.Set[path] != nil && k.rules.Suspect(path) }

// ForNode returns what the node is to put in the sandbox. dirs are the folders
// inside that the agent may be started in, and places are where the trees lie.
func (k *Kit) ForNode(dirs []string, places []Place, contained bool) (protocol.Agent, error) {
	p := k.profile
	eachDir := func(text string) (texts []string) {
		for _, dir := range dirs {
			texts = append(texts, strings.ReplaceAll(text, "{dir}", dir))
		}
		return slices.Compact(texts)
	}
	var all Additions
	all.Set.Add(k.kept)
	all.fill(p.Additions, eachDir)
	if contained {
		all.fill(p.Contained.Additions, eachDir)
	}
	all.Set.Add(k.access.Set)
	if k.access.claude != nil {
		k.addClaudeRules(&all.Set, places)
	}
	if len(k.access.permissions) > 0 {
		permissions := k.maskText("the permissions of opencode", opencodePermissions(k.access.permissions))
		all.Set.Add(Settings{opencodeConfig: {"permission": json.RawMessage(permissions)}})
	}
	agent := protocol.Agent{
		Profile:      p.Name,
		Env:          slices.Concat(all.Env, k.access.Env),
		Clear:        p.State,
		Files:        slices.Clone(k.files),
		Conversation: p.Resume.Files,
	}
	for _, file := range slices.Sorted(maps.Keys(all.Set)) {
		if len(all.Set[file]) == 0 && k.kept[file] == nil {
			continue
		}
		content, err := encode(file, all.Set[file])
		if err != nil {
			return agent, err
		}
		agent.Files = append(agent.Files, protocol.HomeFile{Path: file, Content: content})
	}
	return agent, nil
}
