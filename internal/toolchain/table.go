// Package toolchain knows where language managers keep their programs and
// caches, and which of them a project uses. It reads the disk and changes
// nothing on it. Package sandbox/lending decides what may be shown.
//
// A manager's own folder is never lent whole, since that is where credentials
// are kept. The table names the parts that are.
package toolchain

// In the tables a place is "~/…", "$VARIABLE", "$VARIABLE/…" or an absolute
// path. Parts and secrets are globs below a root.

// A manager is a program that installs toolchains, or one such installation.
type manager struct {
	name string
	// roots are the places where it may be; the first that exists counts. It is
	// lent if a PATH folder lies in it, or if one of programs is on the PATH.
	roots, programs []string
	// marker, if it exists beside a PATH folder, makes that folder's parent a root.
	marker string
	parts  []string
	// secrets are masked even where they lie in a part or in a system folder.
	secrets []string
	// rootVariable names the root inside, and variables are passed on as they are.
	rootVariable string
	variables    []string
	// pin chooses the version for a folder and those below it.
	pin pin
	// adjust adds what a table cannot say.
	adjust func(s *survey, root string)
}

// A pin is a file whose content can be given in a variable instead.
type pin struct{ file, variable string }

var managers = []manager{
	{
		name: "Go", roots: []string{"$GOROOT"}, programs: []string{"go"}, marker: "pkg/tool",
		parts:  []string{"bin", "pkg", "src", "lib", "api", "misc", "go.env", "VERSION"},
		adjust: (*survey).passGoRoot,
	},
	{
		name: "rustup", roots: []string{"$RUSTUP_HOME", "~/.rustup"}, programs: []string{"rustup", "cargo"},
		parts: []string{"toolchains"}, rootVariable: "RUSTUP_HOME", variables: []string{"RUSTUP_TOOLCHAIN"},
		adjust: (*survey).copyRustupSettings,
	},
	{
		name: "Cargo", roots: []string{"$CARGO_HOME", "~/.cargo"}, programs: []string{"cargo"},
		secrets: []string{"credentials", "credentials.toml"}, adjust: (*survey).copyCargoSources,
	},
	{
		name: "pyenv", roots: []string{"$PYENV_ROOT", "~/.pyenv"}, marker: "libexec/pyenv",
		parts:   []string{"bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions"},
		secrets: []string{"versions/*/pip.conf"}, rootVariable: "PYENV_ROOT", variables: []string{"PYENV_VERSION"},
		pin: pin{".python-version", "PYENV_VERSION"},
	},
	{
		name: "rbenv", roots: []string{"$RBENV_ROOT", "~/.rbenv"}, marker: "libexec/rbenv",
		parts:        []string{"bin", "libexec", "plugins", "rbenv.d", "shims", "version", "versions"},
		rootVariable: "RBENV_ROOT", variables: []string{"RBENV_VERSION"}, pin: pin{".ruby-version", "RBENV_VERSION"},
	},
	{
		name: "uv", roots: []string{"$UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python", "~/.local/share/uv/python"},
		programs: []string{"uv"}, parts: []string{"*python-*", "pypy-*", "graalpy-*"}, variables: []string{"UV_PYTHON"},
		adjust: (*survey).placeUvPythons,
	},
	{name: "pip --user", roots: []string{"~/.local"}, parts: []string{"lib/python*/site-packages"}},
	{
		name: "nvm", roots: []string{"$NVM_DIR", "~/.nvm", "~/.config/nvm"},
		parts: []string{"alias", "nvm-exec", "nvm.sh", "versions"}, secrets: []string{"versions/node/*/etc/npmrc"}, rootVariable: "NVM_DIR",
	},
	{
		name: "fnm", roots: []string{"$FNM_DIR", "$XDG_DATA_HOME/fnm", "~/.local/share/fnm", "~/.fnm"}, programs: []string{"fnm"},
		parts: []string{"aliases", "node-versions"}, secrets: []string{"node-versions/*/installation/etc/npmrc"}, rootVariable: "FNM_DIR",
	},
	{
		name: "Volta", roots: []string{"$VOLTA_HOME", "~/.volta"},
		parts: []string{"bin", "layout.v*", "tools"}, secrets: []string{"tools/image/node/*/etc/npmrc"}, rootVariable: "VOLTA_HOME",
	},
	{
		name: "pnpm", roots: []string{"$PNPM_HOME", "$XDG_DATA_HOME/pnpm", "~/.local/share/pnpm"}, programs: []string{"pnpm"},
		parts: []string{".tools", "global", "nodejs", "package-manager-store", "store/*/links"}, variables: []string{"PNPM_HOME"},
	},
	{
		name: "asdf", roots: []string{"$ASDF_DATA_DIR", "~/.asdf"},
		parts:   []string{"asdf.sh", "bin", "installs", "lib", "plugins", "shims", "version.txt"},
		secrets: []string{"installs/nodejs/*/etc/npmrc"}, rootVariable: "ASDF_DATA_DIR", variables: []string{"ASDF_DIR"},
		adjust: (*survey).copyToolVersions,
	},
	{
		name: "mise", roots: []string{"$MISE_DATA_DIR", "$XDG_DATA_HOME/mise", "~/.local/share/mise"}, programs: []string{"mise"},
		parts: []string{"installs", "plugins", "shims"}, secrets: []string{"installs/node/*/etc/npmrc"}, rootVariable: "MISE_DATA_DIR",
		adjust: (*survey).copyMiseTools,
	},
	{
		name: "conda", marker: "conda-meta",
		parts: []string{
			"bin", "sbin", "condabin", "conda-meta", "etc", "go", "include", "lib", "libexec", "share", "ssl", "*-conda*-linux-gnu",
		},
		secrets: []string{
			".condarc", "pip.conf", "conda-meta/state", "etc/conda/activate.d/env_vars.sh", "etc/npmrc",
			"envs/*/.condarc", "envs/*/pip.conf", "envs/*/conda-meta/state", "envs/*/etc/conda/activate.d/env_vars.sh", "envs/*/etc/npmrc",
		},
		variables: []string{"CONDA_PREFIX", "CONDA_DEFAULT_ENV"},
	},
	{
		name: "SDKMAN", roots: []string{"$SDKMAN_DIR", "~/.sdkman"},
		parts: []string{"candidates"}, secrets: []string{"candidates/maven/*/conf/settings.xml"},
	},
	{
		name: "Homebrew", roots: []string{"$HOMEBREW_PREFIX", "/home/linuxbrew/.linuxbrew", "~/.linuxbrew"}, marker: "Cellar",
		parts:   []string{"bin", "sbin", "Caskroom", "Cellar", "Homebrew", "etc", "include", "lib", "opt", "share"},
		secrets: []string{"etc/homebrew/brew.env", "etc/npmrc", "etc/pip.conf"}, rootVariable: "HOMEBREW_PREFIX",
	},
	{name: "Nix", roots: []string{"/nix"}, parts: []string{"store"}, variables: []string{"LOCALE_ARCHIVE"}},
	{
		name: "virtualenv", marker: "pyvenv.cfg",
		parts: []string{"bin", "include", "lib", "lib64", "pyvenv.cfg", "share"}, secrets: []string{"pip.conf"},
		variables: []string{"VIRTUAL_ENV"}, adjust: (*survey).useBasePython,
	},
	{name: "Python", marker: "lib/python3*/os.py", parts: []string{"bin", "include", "lib"}, secrets: []string{"pip.conf"}},
	{name: "Node.js", marker: "include/node/node.h", parts: []string{"bin", "include", "lib"}, secrets: []string{"etc/npmrc"}},
	// No marker is looked for beside /usr/bin.
	{name: "the system's Node.js", roots: []string{"/usr"}, programs: []string{"npm"}, secrets: []string{"etc/npmrc"}},
	{
		name: "Java", roots: []string{"$JAVA_HOME"}, programs: []string{"java", "mvn", "gradle"}, marker: "lib/jvm.cfg",
		parts: []string{"bin", "conf", "include", "jmods", "jre", "lib", "release"}, variables: []string{"JAVA_HOME"},
	},
}

// goVariables are passed on from the environment or from `go env -w`. GOPROXY
// is not, since its URL may hold a password.
var goVariables = []string{"GOFLAGS", "GOTOOLCHAIN", "GOEXPERIMENT", "GOPRIVATE", "GONOSUMDB", "CGO_ENABLED"}
