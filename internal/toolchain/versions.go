package toolchain

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// versionCommands has, by language, the commands whose versions matter to a project.
var versionCommands = map[string][]string{
	"go": {"go version"}, "rust": {"rustc --version"}, "python": {"python3 --version", "uv --version"},
	"node": {"node --version", "npm --version"}, "pnpm": {"pnpm --version"}, "yarn": {"yarn --version"}, "bun": {"bun --version"},
	"java": {"java -version"}, "ruby": {"ruby --version"}, "php": {"php --version"},
}

// Versions returns, by name, the versions of the programs on path that matter to languages. It starts them in the root
// folder and tells them to download nothing, so that no project has a say in what runs. variables are added to this
// process's.
func Versions(ctx context.Context, languages []string, path string, variables []string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, 8*time.Second)
	defer cancel()
	noDownloads := []string{"GOTOOLCHAIN=local", "COREPACK_ENABLE_NETWORK=0", "RUSTUP_AUTO_INSTALL=0"}
	env := slices.Concat(os.Environ(), variables, []string{"PATH=" + path}, noDownloads)
	versions := map[string]string{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for language, commands := range versionCommands {
		for _, command := range commands {
			name, flag, _ := strings.Cut(command, " ")
			if program := Find(name, filepath.SplitList(path)); program != "" && slices.Contains(languages, language) {
				asking.Go(func() {
					cmd := exec.CommandContext(ctx, program, flag)
					cmd.Dir = "/"
					cmd.Env = env
					cmd.WaitDelay = time.Second
					if out, err := cmd.CombinedOutput(); err == nil {
						mu.Lock()
						defer mu.Unlock()
						versions[name] = versionIn(string(out))
					}
				})
			}
		}
	}
	asking.Wait()
	return versions
}

// Find returns the first program of that name in folders, or "". It passes over relative folders.
func Find(name string, folders []string) string {
	for _, folder := range folders {
		if program := filepath.Join(folder, name); filepath.IsAbs(program) && IsProgram(program) {
			return program
		}
	}
	return ""
}

func versionIn(output string) string {
	for number := range strings.FieldsFuncSeq(output, func(c rune) bool { return c != '.' && (c < '0' || c > '9') }) {
		if number = strings.Trim(number, "."); strings.Contains(number, ".") {
			return number
		}
	}
	return "unknown"
}
