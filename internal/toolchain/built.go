package toolchain

import (
	"path"
	"slices"
)

// HomeCaches are the folders of a sandbox's home in which tools keep only what they have fetched or built. A
// tool's own folder, such as .cargo, is never among them, since its settings and logins are there too.
var HomeCaches = []string{
	".cache/go-build", "go/pkg/mod", "go/pkg/sumdb", ".cache/golangci-lint", ".cache/staticcheck", ".cache/gopls",
	".cargo/registry", ".cargo/git", ".cache/sccache", ".cache/ccache", ".ccache", ".cache/zig",
	".npm/_cacache", ".cache/node/corepack", ".cache/node-gyp", ".cache/ms-playwright", ".cache/typescript", ".cache/deno",
	".local/share/pnpm/store", ".cache/pnpm-store", ".cache/pnpm", ".cache/yarn", ".yarn/berry/cache", ".bun/install/cache",
	".cache/pip", ".cache/uv", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts", ".cache/pdm",
	".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper/dists", ".ivy2/cache", ".cache/coursier",
	".nuget/packages", ".cache/composer", ".composer/cache", ".hex/packages", ".pub-cache/hosted", ".cabal/packages",
}

// TouchesWhatItUses reports whether one of HomeCaches is kept as Go keeps its own. A file's time then only says when it
// was last used, and is set anew if it is more than an hour in the past.
func TouchesWhatItUses(cache string) bool {
	return slices.Contains([]string{".cache/go-build", ".cache/golangci-lint", ".cache/staticcheck"}, cache)
}

// idleCommands have no use for a cache.
var idleCommands = []string{
	"true", "false", "echo", "printf", "cat", "ls", "pwd", "id", "whoami", "hostname", "uname", "date", "sleep", "printenv", "touch",
	"grep", "rg", "sed", "awk", "head", "tail", "wc", "diff", "git", "curl", "wget", "cp", "mv", "rm", "mkdir",
}

// BuildsNothing reports whether a command is known to have no use for a cache.
func BuildsNothing(command []string) bool {
	return len(command) > 0 && slices.Contains(idleCommands, path.Base(command[0]))
}
