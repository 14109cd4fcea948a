package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/paths"
)

// Machine is where toolchains are looked for.
type Machine struct {
	Home string
	// Path is the PATH, as a list.
	Path   []string
	Getenv func(name string) string
	// Shown reports whether a real path is seen inside without being lent, and
	// Barred whether it can never be lent.
	Shown, Barred func(path string) bool
}

// Needs say what a run could use.
type Needs struct {
	// Languages choose the caches.
	Languages []string
	// Checkout is the project's folder, if it lies on this machine. Pins are the
	// names of the version files that have travelled from there.
	Checkout string
	Pins     []string
	// Environments are the checkout's dependency folders. The interpreter of a
	// virtualenv among them is lent.
	Environments []string
	// Offline says that no package registry can be reached.
	Offline bool
	// Installs asks for the folders that any language's tools are installed in.
	Installs bool
}

// A Kit is what a machine has to lend. Its paths may pass through symlinks.
type Kit struct {
	// Tools are files and folders to show read-only.
	Tools   []Tool
	Caches  []Cache
	Secrets []string
	// Files are settings to write, by a path that may start with "~/".
	Files map[string]string
	Env   []string
}

// A Tool is a file or folder, and the name of what it belongs to.
type Tool struct{ Name, Path string }

// A Cache is a folder to show copy-on-write.
type Cache struct {
	Name, Path string
	// Usual is where programs look for it inside, and may start with "~/".
	Usual string
	// Readable says that it is of use even if it cannot be written.
	Readable bool
	// Installs marks a folder that tools are installed in. It is made writable only if Tools show it anyway.
	Installs bool
}

// OnPath is the Tool.Name of a PATH folder and of what its symlinks lead to.
const OnPath = "PATH"

// A survey is the state of one call of Survey.
type survey struct {
	Machine
	Needs
	// table is managers, which the methods that it names cannot refer to themselves.
	table []manager
	kit   *Kit
	// found has each manager's name and root, once it is lent.
	found map[Tool]bool
	// searched has the folders that have been looked at for markers.
	searched map[string]bool
	// roots has the root of each of managers, or a zero one if the machine lacks it.
	roots []root
	// parts are the real paths of what managers have lent.
	parts []string
	// goSaved has the settings of `go env -w`.
	goSaved map[string]string
}

// A root is a manager's folder, as it is written and free of symlinks.
type root struct{ written, real string }

// Survey finds what the programs on a machine's PATH need in order to run.
func Survey(machine Machine, needs Needs) *Kit {
	s := &survey{
		Machine: machine, Needs: needs, table: managers,
		kit: &Kit{Files: map[string]string{}}, found: map[Tool]bool{}, searched: map[string]bool{},
	}
	s.Path = slices.DeleteFunc(slices.Clone(s.Path), func(folder string) bool { return !filepath.IsAbs(folder) })
	s.readGoSettings()
	for i := range s.table {
		s.roots = append(s.roots, s.findRoot(&s.table[i]))
		if m := &s.table[i]; s.roots[i].real != "" && slices.ContainsFunc(m.programs, s.onPath) {
			s.lendManager(m, s.roots[i].written)
		}
	}
	for i, folder := range s.Path {
		if !slices.Contains(s.Path[:i], folder) {
			s.usePathFolder(folder)
		}
	}
	for _, folder := range s.Environments {
		s.useBasePython(folder)
		for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
			if active, _ := filepath.EvalSymlinks(s.Getenv(name)); active == folder {
				s.set(name, folder)
			}
		}
		s.kit.Secrets = append(s.kit.Secrets, glob(folder, "pip.conf")...)
	}
	s.findCaches()
	return s.kit
}

func (s *survey) findRoot(m *manager) root {
	for _, place := range m.roots {
		if written := s.expand(place); written != "" && exists(written) {
			if real, err := filepath.EvalSymlinks(written); err == nil {
				return root{written, real}
			}
		}
	}
	return root{}
}

// expand returns a place of the tables as a path, or "" if it is not set.
func (s *survey) expand(place string) string {
	first, rest, _ := strings.Cut(place, "/")
	switch first {
	case "":
		return place
	case "~":
		first = s.Home
	case "$GOPATH":
		first, _, _ = strings.Cut(s.setting("GOPATH"), ":")
	default:
		first = s.setting(first[1:])
	}
	if !filepath.IsAbs(first) {
		return ""
	}
	return filepath.Join(first, rest)
}

func (s *survey) onPath(program string) bool {
	return slices.ContainsFunc(s.Path, func(folder string) bool { return IsProgram(filepath.Join(folder, program)) })
}

func (s *survey) lendManager(m *manager, root string) {
	real, err := filepath.EvalSymlinks(root)
	if err != nil || s.found[Tool{m.name, real}] || s.Barred(real) {
		return
	}
	s.found[Tool{m.name, real}] = true
	if root != real || !s.Shown(real) {
		for _, part := range glob(root, m.parts...) {
			if part == s.expand("~/.local/share") {
				continue // other programs keep their logins there
			}
			s.kit.Tools = append(s.kit.Tools, Tool{m.name, part})
			s.parts = append(s.parts, real+part[len(root):])
		}
	}
	s.kit.Secrets = append(s.kit.Secrets, glob(root, m.secrets...)...)
	if m.rootVariable != "" {
		s.set(m.rootVariable, root)
	}
	s.followPin(m.pin, root)
	for _, name := range m.variables {
		s.set(name, s.setting(name))
	}
	if m.adjust != nil {
		m.adjust(s, root)
	}
}

// set gives a variable a value inside, in place of any earlier one, unless it is empty.
func (s *survey) set(name, value string) {
	if value != "" && !strings.Contains(value, "\x00") {
		s.kit.Env = slices.DeleteFunc(s.kit.Env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
		s.kit.Env = append(s.kit.Env, name+"="+value)
	}
}

func (s *survey) usePathFolder(folder string) {
	real, err := filepath.EvalSymlinks(folder)
	// The system's own folders are large, and their links stay among themselves.
	if err != nil || s.Barred(real) || slices.Contains([]string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}, real) {
		return
	}
	managed := s.useManagerOf(real)
	if !managed && !s.Shown(real) && HoldsShims(real) {
		return
	}
	s.kit.Tools = append(s.kit.Tools, Tool{OnPath, folder})
	if managed {
		return
	}
	entries, _ := os.ReadDir(real)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		link := filepath.Join(real, entry.Name())
		if target, _ := os.Readlink(link); strings.Contains(target, "/") {
			s.useProgram(link)
		}
	}
}

// HoldsShims reports whether a folder's programs only start others. Those work inside only if their manager is lent
// too.
func HoldsShims(folder string) bool {
	return filepath.Base(folder) == "shims" || folder == "/snap/bin" || folder == "/var/lib/snapd/snap/bin"
}

// useProgram lends the file that a symlink leads to, and its installation.
func (s *survey) useProgram(link string) {
	real, err := filepath.EvalSymlinks(link)
	if err != nil || !IsProgram(real) || s.Barred(real) {
		return
	}
	// A package may need any of those that were installed with it.
	if before, _, isPackage := strings.Cut(real, "/node_modules/"); isPackage {
		s.kit.Tools = append(s.kit.Tools, Tool{"npm packages", before + "/node_modules"})
	} else {
		s.useManagerOf(filepath.Dir(real))
	}
	s.kit.Tools = append(s.kit.Tools, Tool{OnPath, link})
}

// useManagerOf lends whatever installed the programs of a real folder, and
// reports whether the folder is among its parts.
func (s *survey) useManagerOf(folder string) bool {
	isPart := func() bool {
		return slices.ContainsFunc(s.parts, func(part string) bool { return paths.Holds(part, folder) })
	}
	for i, root := range s.roots {
		if root.real != "" && paths.Holds(root.real, folder) {
			s.lendManager(&s.table[i], root.written)
		}
	}
	if parent := filepath.Dir(folder); !isPart() && !s.searched[parent] {
		s.searched[parent] = true
		shown := s.Shown(parent)
		for i := range s.table {
			if m := &s.table[i]; m.marker != "" && len(glob(parent, m.marker)) > 0 {
				s.lendManager(m, parent)
				// A folder that is seen whole, such as /usr/local, needs the masks of every manager in it.
				if !shown {
					break
				}
			}
		}
	}
	return isPart()
}

// Variables lists the names of all that a Survey asks Machine.Getenv for.
func Variables() []string {
	names := slices.Concat(goVariables, []string{"GOENV", "XDG_CONFIG_HOME", "MISE_CONFIG_DIR"})
	add := func(places []string) {
		for _, place := range places {
			if first, _, _ := strings.Cut(place, "/"); strings.HasPrefix(first, "$") {
				names = append(names, first[1:])
			}
		}
	}
	for _, m := range managers {
		add(m.roots)
		names = append(names, m.variables...)
	}
	for _, c := range caches {
		add(c.places)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
