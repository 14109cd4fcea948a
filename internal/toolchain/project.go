package toolchain

import (
	"path"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// A sign is a file by which a project's package manager is known.
type sign struct {
	language string
	// locks says that it fixes versions. Where none of a language's does, the others count as lockfiles.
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
	// included are the ignored folders that are sent. When one no longer is, it goes with all that was installed in it.
	included []string
	trees    int
}

type signFile struct {
	sign
	tree.Entry
	// tree counts the trees before its own.
	tree int
}

// Add reads the next tree.
func (p *Project) Add(files tree.Manifest) {
	for i := range files {
		if files[i].Flags&protocol.OneWay != 0 {
			if strings.HasSuffix(files[i].Path, "/") {
				p.included = append(p.included, files[i].Path)
			}
		} else if found, ok := signOf(files[i].Path); ok {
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

// AddCommands takes note of the programs that start arguments, or the commands of scripts.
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

// Locks sums up the lockfiles, the manifests that have none in their own folder or above, and the included folders.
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
	found, ok := signOf(path)
	return ok && found.locks
}

// ListsDependencies reports whether a path of a tree is a lockfile or a package manager's manifest.
func ListsDependencies(path string) bool {
	_, ok := signOf(path)
	return ok
}
