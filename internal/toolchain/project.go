package toolchain

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A sign is a file by which a project's package manager is known.
type sign struct {
	language string
	// locks says that it fixes versions. If none of a language's does, they all count as lockfiles.
	locks bool
	// install fetches what it lists, and for the usual ones installs that.
	install string
}

const pipInstall = "python3 -m venv .venv && .venv/bin/pip install "

var signs = map[string]sign{
	"go.mod":  {language: "go", locks: true, install: "go mod download"},
	"go.sum":  {language: "go", locks: true},
	"go.work": {language: "go", locks: true}, "go.work.sum": {language: "go", locks: true},

	"Cargo.toml": {language: "rust", install: "cargo fetch"},
	"Cargo.lock": {language: "rust", locks: true, install: "cargo fetch --locked"},

	"package.json":        {language: "node", install: "npm install --no-package-lock"},
	"package-lock.json":   {language: "node", locks: true, install: "npm ci"},
	"npm-shrinkwrap.json": {language: "node", locks: true, install: "npm ci"},
	"pnpm-workspace.yaml": {language: "pnpm"},
	"pnpm-lock.yaml":      {language: "pnpm", locks: true, install: "pnpm install --frozen-lockfile"},
	"yarn.lock":           {language: "yarn", locks: true, install: "yarn install --frozen-lockfile"},
	"bun.lock":            {language: "bun", locks: true, install: "bun install --frozen-lockfile"},
	"bun.lockb":           {language: "bun", locks: true, install: "bun install --frozen-lockfile"},

	"pyproject.toml":   {language: "python", install: pipInstall + "-e ."},
	"setup.py":         {language: "python", install: pipInstall + "-e ."},
	"setup.cfg":        {language: "python"},
	"requirements.txt": {language: "python", locks: true, install: pipInstall + "-r requirements.txt"},
	"uv.lock":          {language: "python", locks: true, install: "uv sync --frozen"},
	"poetry.lock":      {language: "python", locks: true, install: "poetry install"},
	"pdm.lock":         {language: "python", locks: true, install: "pdm sync"},
	"Pipfile.lock":     {language: "python", locks: true, install: "pipenv sync --dev"},

	"pom.xml":            {language: "java", locks: true, install: "mvn -B dependency:go-offline"},
	"build.gradle":       {language: "java", locks: true},
	"build.gradle.kts":   {language: "java", locks: true},
	"gradle.lockfile":    {language: "java", locks: true},
	"libs.versions.toml": {language: "java", locks: true},

	"Gemfile.lock":       {language: "ruby", locks: true, install: "BUNDLE_PATH=vendor/bundle bundle install"},
	"composer.lock":      {language: "php", locks: true, install: "composer install"},
	"mix.lock":           {language: "elixir", locks: true, install: "mix deps.get"},
	"packages.lock.json": {language: "dotnet", locks: true, install: "dotnet restore --locked-mode"},
	"Package.resolved":   {language: "swift", locks: true},
}

// commands are the programs that show a language to be in use, whatever the files say.
var commands = map[string]string{
	"go": "go", "cargo": "rust", "npm": "node", "npx": "node", "pnpm": "pnpm", "yarn": "yarn", "bun": "bun",
	"pip": "python", "pip3": "python", "uv": "python", "uvx": "python", "mvn": "java", "gradle": "java",
}

// family joins the package managers that install into the same place.
func family(language string) string {
	if language == "pnpm" || language == "yarn" || language == "bun" {
		return "node"
	}
	return language
}

// signOf also knows the kinds of name that lockfiles have. It runs for each
// file of a tree, so it first turns most away by their last letter.
func signOf(file string) (sign, bool) {
	if !strings.Contains("bdegklmnsty", file[len(file)-1:]) {
		return sign{}, false
	}
	name := file[strings.LastIndexByte(file, '/')+1:]
	if known, ok := signs[name]; ok {
		return known, true
	}
	if strings.HasSuffix(name, ".txt") && strings.Contains(file, "requirements") {
		return sign{language: "python", locks: true}, true
	}
	return sign{locks: true}, strings.HasSuffix(name, ".lock") || strings.HasSuffix(name, "-lock.json") || strings.HasSuffix(name, "-lock.yaml") || strings.HasSuffix(name, "-lock.yml")
}

// A Project is what the files of a run's trees say about their tools. The zero value is empty.
type Project struct {
	Languages []string
	// Pins names the version files at the root of the first tree.
	Pins  []string
	files []signFile
	trees int
}

type signFile struct {
	sign
	tree.Entry
	tree int
}

// Add reads the next tree.
func (p *Project) Add(files tree.Manifest) {
	for i := range files {
		if found, ok := signOf(files[i].Path); ok && files[i].Flags&protocol.OneWay == 0 {
			p.files = append(p.files, signFile{found, files[i], p.trees})
			p.use(found.language)
		}
	}
	for _, m := range managers {
		if p.trees == 0 && m.pin.file != "" && files.Find(m.pin.file).Exists() {
			p.Pins = append(p.Pins, m.pin.file)
		}
	}
	p.trees++
}

// AddCommand takes note of a program that is to be run.
func (p *Project) AddCommand(program string) { p.use(commands[path.Base(program)]) }

func (p *Project) use(language string) {
	for _, language := range []string{language, family(language)} {
		if language != "" && !slices.Contains(p.Languages, language) {
			p.Languages = append(p.Languages, language)
		}
	}
}

// Locks sums up the lockfiles.
func (p *Project) Locks() string {
	locked := map[string]bool{}
	for _, f := range p.files {
		locked[family(f.language)] = locked[family(f.language)] || f.locks
	}
	var parts []string
	for _, f := range p.files {
		if f.locks || !locked[family(f.language)] {
			parts = append(parts, f.Path, f.ID.String())
		}
	}
	return state.Key(parts...)
}

// Setup proposes a shell command that installs what the first tree depends on,
// or is "". For each language it takes the projects that lie nearest the root.
func (p *Project) Setup() string {
	const mostSteps, deepest = 8, 2
	depth := func(f signFile) int { return strings.Count(f.Path, "/") }
	files := slices.DeleteFunc(slices.Clone(p.files), func(f signFile) bool {
		return f.tree > 0 || f.install == "" || depth(f) > deepest || slices.ContainsFunc(strings.Split(f.Path, "/"), isSample)
	})
	rank := func(f signFile) int {
		switch {
		case !f.locks:
			return 2
		case strings.HasPrefix(f.install, pipInstall):
			return 1
		}
		return 0
	}
	slices.SortStableFunc(files, func(a, b signFile) int { return 3*(depth(a)-depth(b)) + rank(a) - rank(b) })
	var taken []signFile
	var steps []string
	for _, f := range files {
		if len(steps) == mostSteps || slices.ContainsFunc(taken, func(outer signFile) bool {
			return family(outer.language) == family(f.language) && strings.HasPrefix(f.Path, tree.Parent(outer.Path))
		}) {
			continue
		}
		step := f.install
		if folder := tree.Parent(f.Path); folder != "" {
			step = "(cd " + Quote("./"+folder) + " && " + step + ")"
		}
		taken, steps = append(taken, f), append(steps, step)
	}
	return strings.Join(steps, " && ")
}

func isSample(folder string) bool {
	return slices.Contains([]string{"testdata", "fixtures", "examples", "docs", "vendor", "node_modules", "third_party"}, folder)
}

// Quote returns text as one word of a shell's.
func Quote(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=@%:,./") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// dependencyFolders are where package managers install. One with a file beside
// it counts only if that file is there.
var dependencyFolders = map[string]string{
	"node_modules": "", "bower_components": "", "__pypackages__": "", "vendor": "", ".pixi": "", "deps": "mix.exs",
}

// Dependencies picks, from the ignored folders of the checkout at root, those
// that packages are installed in. The stamp changes when any of them is installed anew.
// also knows the user's own.
func Dependencies(root string, ignored []string, also func(folder string) bool) (folders []string, stamp string) {
	var eggs, stamps []string
	linksEggs := false
	for _, folder := range ignored {
		name, full := path.Base(folder), filepath.Join(root, folder)
		beside, known := dependencyFolders[name]
		switch {
		case name == "__pycache__":
		case strings.HasSuffix(name, ".egg-info"):
			eggs = append(eggs, folder)
		case also(folder), known && (beside == "" || exists(filepath.Join(full, "..", beside))),
			strings.HasSuffix("/"+folder, "/vendor/bundle/"), strings.HasSuffix("/"+folder, "/.yarn/cache/"), strings.HasSuffix("/"+folder, "/.yarn/unplugged/"):
			folders = append(folders, folder)
			stamps = append(stamps, changeTimes(full, ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")...)
		case exists(filepath.Join(full, "pyvenv.cfg")) || exists(filepath.Join(full, "conda-meta")):
			folders = append(folders, folder)
			stamps = append(stamps, changeTimes(full, "conda-meta", "lib/*/site-packages")...)
			linksEggs = linksEggs || len(glob(full, "lib/*/site-packages/easy-install.pth")) > 0
		}
	}
	// An editable install of the old kind keeps its metadata beside the source.
	if linksEggs {
		folders = append(folders, eggs...)
	}
	return folders, state.Key(stamps...)
}

// changeTimes describes a folder, and what matches patterns in it.
func changeTimes(folder string, patterns ...string) (times []string) {
	for _, path := range append(glob(folder, patterns...), folder) {
		if info, err := os.Stat(path); err == nil {
			stat, _ := info.Sys().(*syscall.Stat_t)
			times = append(times, strconv.FormatUint(stat.Ino, 10), strconv.FormatInt(info.ModTime().UnixNano(), 10))
		}
	}
	return times
}

// UsualDependencies lists where Dependencies should look if nobody knows what
// is ignored: the usual names beside each project's files, unless they were sent.
func UsualDependencies(root string, files tree.Manifest) (folders []string) {
	parents := []string{""}
	for i := range files {
		if _, ok := signOf(files[i].Path); ok {
			parents = append(parents, tree.Parent(files[i].Path))
		}
	}
	slices.Sort(parents)
	for _, parent := range slices.Compact(parents) {
		for _, name := range []string{".venv/", "node_modules/", "vendor/", "venv/"} {
			if !files.Find(parent+name).Exists() && IsFolder(filepath.Join(root, parent, name)) {
				folders = append(folders, parent+name)
			}
		}
	}
	return folders
}
