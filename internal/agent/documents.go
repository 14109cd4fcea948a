package agent

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/secret"
)

// thisProject is the name under which a setting for the project's folder is known, whichever folder that is.
const thisProject = "{dir}"

// An origin says whose a settings file is.
type origin int

const (
	fromUser origin = iota
	fromPlugin
	fromFlag
	// fromProject is a file that travels with the checkout as it is, and fromLocal one that git ignores.
	fromProject
	fromLocal
)

// A document is one of the files that hold an agent's settings.
type document struct {
	origin origin
	// full is its path at home. name counts from the home folder, or from the checkout's root if it lies there.
	full, name string
	// real is full without its symlinks, and given is how a flag has spelled it.
	real, given string
	// values are as they are at home, and servers are the dotted names of its tables of MCP servers.
	values  table
	servers []string
	// approved says that its servers may get hosts and variables.
	approved bool
	// adapted has the values for the sandbox. isChanged says that one of its servers is not as it was.
	adapted   table
	isChanged bool
	// left names the settings that the profile leaves at home.
	left []string
}

func (d *document) inProject() bool { return d.origin == fromProject || d.origin == fromLocal }

// shown is what the user knows the file as.
func (d *document) shown() string {
	if d.origin == fromUser || d.origin == fromPlugin {
		return "~/" + d.name
	}
	return d.name
}

// readDocuments reads the user's settings files, the project's, those of plugins and those that flags name.
func (k *Kit) readDocuments() {
	p := k.profile
	own := slices.Concat(slices.Collect(maps.Keys(p.Keep)), p.Settings, slices.Collect(maps.Keys(p.MCP.Own)))
	var names []string
	for _, glob := range own {
		names = append(names, k.matches(glob)...)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		d := &document{origin: fromUser, full: k.atHome(name), name: name, servers: byGlob(p.MCP.Own, name)}
		d.approved = !k.isUnusedProfile(name)
		k.read(d)
	}
	k.trusted = k.approves(p.Trusted)
	k.readProject()
	k.plugins = k.findPlugins()
	for _, folder := range k.plugins {
		for _, file := range slices.Sorted(maps.Keys(p.MCP.Plugin)) {
			full := filepath.Join(folder, file)
			k.read(&document{origin: fromPlugin, full: full, name: k.placeOf(full), servers: p.MCP.Plugin[file], approved: true})
		}
	}
	k.readFlags()
}

// read adds d to the documents, if its file can be read.
func (k *Kit) read(d *document) {
	content, err := readFile(d.full)
	if err == nil {
		d.values, err = decode(d.full, content)
	}
	if err == nil {
		d.real = realPath(d.full)
		k.add(d)
	} else if !errors.Is(err, fs.ErrNotExist) && d.origin != fromProject {
		k.noticeOnce("%s stays here: %v", d.shown(), err)
	}
}

func (k *Kit) add(d *document) {
	for _, value := range d.values {
		byFolder, _ := value.(table)
		for _, dir := range k.home.projectNames() {
			if entry, isSet := byFolder[dir]; isSet {
				byFolder[thisProject] = overlay(byFolder[thisProject], entry, unchanged)
			}
		}
	}
	d.adapted = overlay(nil, d.values, unchanged).(table)
	if d.origin == fromUser || d.origin == fromLocal {
		d.left = omit(d.adapted, k.profile.Leave)
	}
	k.documents = append(k.documents, d)
}

func (k *Kit) readProject() {
	p := k.profile
	settings := slices.Concat(p.ProjectSettings, slices.Sorted(maps.Keys(p.MCP.Project)))
	found := k.inProject(settings)
	k.local = k.ignored(slices.Concat(found, k.inProject(p.ProjectFiles)))
	for _, file := range found {
		if slices.ContainsFunc(k.documents, func(d *document) bool { return d.full == file.full }) {
			continue
		}
		d := &document{origin: fromProject, full: file.full, name: file.name, servers: p.MCP.Project[file.glob], approved: k.trusted}
		if slices.Contains(k.local, file.name) {
			d.origin = fromLocal
		}
		k.read(d)
	}
}

func (k *Kit) readFlags() {
	for _, value := range valuesOf(k.profile.options(k.home.Travel.Command), k.profile.MCP.Flags...) {
		d := &document{origin: fromFlag, name: k.profile.MCP.Flags[0], servers: []string{"mcpServers"}, approved: true}
		if values, err := decode(".json", []byte(value)); err == nil {
			d.values = values
			k.add(d)
			continue
		}
		d.given = strings.TrimPrefix(value, "@")
		d.full = k.home.fromWorkDir(d.given)
		if k.home.inCheckout(d.full) {
			// Any name will do for such a file, so a landing may have written it.
			d.origin = fromProject
			d.name, _ = filepath.Rel(k.home.Root, d.full)
			d.approved = false
		} else {
			d.name = d.full
			d.approved = !k.home.inCheckout(realPath(d.full))
		}
		k.read(d)
	}
}

// isUnusedProfile reports whether name is the file of one of codex's profiles, and the command is known to take another.
func (k *Kit) isUnusedProfile(name string) bool {
	profile, isProfile := strings.CutSuffix(path.Base(name), ".config.toml")
	command := k.home.Travel.Command
	if !isProfile || !k.profile.Runs(command) {
		return false
	}
	config, _ := k.home.readSettings(k.profile, codexConfig) // it is read again, and reported then
	chosen := append([]string{asText(config["profile"])}, valuesOf(k.profile.options(command), "-p", "--profile")...)
	return chosen[len(chosen)-1] != profile
}

// byGlob joins the lists whose globs match name.
func byGlob(lists map[string][]string, name string) (all []string) {
	for _, glob := range slices.Sorted(maps.Keys(lists)) {
		if matchesAny([]string{glob}, name) {
			all = append(all, lists[glob]...)
		}
	}
	return all
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matches, _ := path.Match(glob, name)
		return matches
	})
}

// projectNames lists the folders by which an agent may know the project, the most exact last.
func (h *Home) projectNames() []string {
	if h.Root == "" {
		return nil
	}
	names := []string{h.Root, cmp.Or(h.WorkDir, h.Root)}
	// Agents know a linked worktree by the checkout that it was made from.
	pointer, _ := readFile(h.Root + "/.git") // it is mostly a folder
	if main, _, isLinked := strings.Cut(strings.TrimPrefix(string(pointer), "gitdir: "), "/.git/worktrees/"); isLinked {
		names = slices.Insert(names, 0, main)
	}
	return slices.Compact(names)
}

// approves reports whether the agent's own record has that approval for the project. The nearest folder with a record decides.
func (k *Kit) approves(a Approval) bool {
	if a.File == "" || k.home.Root == "" || k.home.Travel.ForeignProject {
		return false
	}
	values, _ := k.home.readSettings(k.profile, a.File) // a record that cannot be read approves nothing
	dirs := k.home.projectNames()
	slices.Reverse(dirs)
	for dir := k.home.Root; a.Inherited && dir != "/"; {
		dir = filepath.Dir(dir)
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		var value any = values
		for name := range strings.SplitSeq(a.Field, ".") {
			in, _ := value.(table)
			value = in[strings.ReplaceAll(name, thisProject, dir)]
		}
		if list, _ := value.([]any); slices.Contains(list, any(dir)) {
			return true
		}
		// claude writes false for each folder that it has not asked about.
		if text := asText(value); text != "" && text != "false" {
			return slices.Contains(a.Values, text)
		}
	}
	return false
}

// ignored returns those of files that git ignores, and of a folder the files in it.
func (k *Kit) ignored(files []projectFile) []string {
	travel := k.home.Travel
	if len(files) == 0 || travel.Ignored == nil || travel.ForeignProject {
		return nil
	}
	var names []string
	for _, file := range files {
		names = append(names, file.name)
	}
	return slices.DeleteFunc(travel.Ignored(names), func(name string) bool {
		// A command could have made it a symlink to any file of the user's. One to the same path elsewhere is how worktrees share it.
		real := realPath(filepath.Join(k.home.Root, name))
		info, err := os.Stat(real)
		isSkipped := slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return slices.Contains(skippedNames, part) })
		_, isProtected := secret.Protected(name)
		isShared := strings.HasSuffix(real, "/"+name) || isProtected && filepath.Base(real) == path.Base(name)
		leadsOut := !paths.Holds(k.home.Root, real) && !isShared
		return err != nil || !info.Mode().IsRegular() || isSkipped || leadsOut
	})
}

// valuesAt returns the values whose dotted names match one of globs. It looks into each item of a list on the way.
func valuesAt(in any, globs ...string) (found []any) {
	switch in := in.(type) {
	case []any:
		for _, item := range in {
			found = append(found, valuesAt(item, globs...)...)
		}
	case table:
		for _, glob := range globs {
			first, rest, dotted := strings.Cut(glob, ".")
			for _, name := range slices.Sorted(maps.Keys(in)) {
				if !matchesName(first, name) {
					continue
				} else if dotted {
					found = append(found, valuesAt(in[name], rest)...)
				} else {
					found = append(found, in[name])
				}
			}
		}
	}
	return found
}

func matchesName(glob, name string) bool {
	matches, _ := path.Match(glob, strings.ReplaceAll(name, "/", "_"))
	return matches
}

// omit deletes the values whose dotted names match one of globs, and returns their names.
func omit(from table, globs []string) (omitted []string) {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		for _, glob := range globs {
			first, rest, dotted := strings.Cut(glob, ".")
			value, isSet := from[name]
			if !isSet || !matchesName(first, name) {
				continue
			}
			if !dotted {
				delete(from, name)
				omitted = append(omitted, name)
			} else if below, isTable := value.(table); isTable {
				for _, inner := range omit(below, []string{rest}) {
					omitted = append(omitted, name+"."+inner)
				}
			}
		}
	}
	return omitted
}
