package toolchain

import (
	"path"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A manifest is a file that lists a project's dependencies, and so shows which package manager it uses.
type manifest struct {
	language string
	// locks says that it fixes versions. In a project without such a file, the other manifests count as lockfiles.
	locks bool
	// install is the command that fetches what it lists and, in most languages, installs that.
	install string
}

const pipInstall = "python3 -m venv .venv && .venv/bin/pip install "

var manifests = map[string]manifest{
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

	"Gemfile.lock":       {language: "ruby", locks: true, install: "bundle config set --global path vendor/bundle && bundle install"},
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

// family returns one name for the package managers that install into the same folder.
func family(language string) string {
	if language == "pnpm" || language == "yarn" || language == "bun" {
		return "node"
	}
	return language
}

// manifestOf reports whether a file is a manifest or, by the form of its name, any other lockfile. It is called for
// each file of a tree, so it first rules most of them out by their last letter.
func manifestOf(file string) (manifest, bool) {
	if !strings.Contains("bdegklmnsty", file[len(file)-1:]) {
		return manifest{}, false
	}
	name := file[strings.LastIndexByte(file, '/')+1:]
	if known, ok := manifests[name]; ok {
		return known, true
	}
	if strings.HasSuffix(name, ".txt") && strings.Contains(file, "requirements") {
		return manifest{language: "python", locks: true}, true
	}
	endings := []string{".lock", "-lock.json", "-lock.yaml", "-lock.yml"}
	return manifest{locks: true}, slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// A Project is what the files of a run's trees say about their tools. The zero value is empty.
type Project struct {
	Languages []string
	// Pins names the version files at the root of the first tree.
	Pins  []string
	files []manifestFile
	// included are the ignored folders that are sent. They count as lockfiles: when one
	// is no longer sent, the node loses it with all that was installed in it.
	included []string
	trees    int
}

type manifestFile struct {
	manifest
	tree.Entry
	// tree is the index of the tree that it lies in.
	tree int
}

// Add reads the next tree.
func (p *Project) Add(files tree.Manifest) {
	for i := range files {
		if files[i].Flags&protocol.OneWay != 0 {
			if strings.HasSuffix(files[i].Path, "/") {
				p.included = append(p.included, files[i].Path)
			}
		} else if found, ok := manifestOf(files[i].Path); ok {
			p.files = append(p.files, manifestFile{found, files[i], p.trees})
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

// AddCommands notes the languages whose programs the arguments start. An argument may be a shell script.
func (p *Project) AddCommands(arguments ...string) {
	for _, argument := range arguments {
		for command := range strings.FieldsFuncSeq(argument, func(c rune) bool { return strings.ContainsRune(";&|(\n", c) }) {
			program, _, _ := strings.Cut(strings.TrimSpace(command), " ")
			p.use(commands[path.Base(program)])
		}
	}
}

func (p *Project) use(language string) {
	for _, language := range []string{language, family(language)} {
		if language != "" && !slices.Contains(p.Languages, language) {
			p.Languages = append(p.Languages, language)
		}
	}
}

// Locks returns a key that changes with the project's dependencies. It covers the lockfiles, the manifests that have no
// lockfile in their own folder or above, and the included folders.
func (p *Project) Locks() string {
	type scope struct {
		tree           int
		family, folder string
	}
	locked := map[scope]bool{}
	for _, f := range p.files {
		if f.locks {
			locked[scope{f.tree, family(f.language), tree.Parent(f.Path)}] = true
		}
	}
	parts := slices.Clone(p.included)
	for _, f := range p.files {
		covered := false
		for folder := f.Path; folder != "" && !covered; {
			folder = tree.Parent(folder)
			covered = locked[scope{f.tree, family(f.language), folder}]
		}
		if f.locks || !covered {
			parts = append(parts, f.Path, f.ID.String())
		}
	}
	return state.Key(parts...)
}

// IsLockfile reports whether a path of a tree pins the versions of dependencies.
func IsLockfile(path string) bool {
	found, ok := manifestOf(path)
	return ok && found.locks
}

// ListsDependencies reports whether a path of a tree is a lockfile or a package manager's manifest.
func ListsDependencies(path string) bool {
	_, ok := manifestOf(path)
	return ok
}
