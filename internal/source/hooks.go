package source

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/state"
)

const maxHookFiles, maxHookBytes = 200, 16 << 20

// hooks returns the files of a hooks folder that does not travel with the tree.
func (a *assembly) hooks(r *repo) map[string][]byte {
	files, room := map[string][]byte{}, maxHookBytes
	if _, inTree := r.hooksPath(); inTree || r.hooksDir == r.Root+"/" {
		return files
	}
	_ = filepath.WalkDir(r.hooksDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() || strings.HasSuffix(path, ".sample") {
			return nil //nolint:nilerr // git cannot run what cannot be read either
		}
		content := readSmall(path)
		room -= len(content)
		if room < 0 || len(files) == maxHookFiles {
			a.skip(r.path+".git/hooks/", "more than 200 files or 16 MiB of hooks; the rest stay home")
			return fs.SkipAll
		}
		// Git LFS's own hooks fail where it is not installed, and have nothing to do inside.
		isLFS := len(content) < 1024 && bytes.Contains(content, []byte("\ngit lfs "+entry.Name()+` "$@"`))
		if content != nil && !isLFS {
			files["hooks/"+path[len(r.hooksDir):]] = content
		}
		return nil
	})
	return files
}

// secretInHook says why a hook stays home, or returns "". It is not masked: with a placeholder it would fail, and stop every commit.
func (a *assembly) secretInHook(by judge, r *repo, name string, content []byte) string {
	ruling := by.rule(r.path+".git/"+name, content)
	if ruling.Rule == "" && len(ruling.Finds) > 0 {
		return describeFinds(ruling.Finds)
	}
	// A hook can be a link to a file that is withheld.
	id := r.Hash.Sum(object.Blob, content)
	return cmp.Or(describe(ruling.Verdict), a.private[id], a.committed[id])
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o111 != 0
}

// trustedPaths lists the paths in the tree that git at home runs or obeys without asking: a hooks folder, the
// targets of linked hooks, and included config.
func (r *repo) trustedPaths() (trusted []string) {
	if hooks, inTree := r.hooksPath(); inTree {
		trusted = append(trusted, hooks)
	}
	candidates := []string{r.hooksDir}
	for _, name := range state.Names(r.hooksDir) {
		if !strings.HasSuffix(name, ".sample") {
			candidates = append(candidates, r.hooksDir+name)
		}
	}
	for _, setting := range r.config {
		if strings.HasPrefix(setting.Key, "include") && strings.HasSuffix(setting.Key, ".path") {
			candidates = append(candidates, setting.Value, filepath.Join(r.CommonDir, setting.Value))
		}
	}
	for _, candidate := range candidates {
		if target, err := filepath.EvalSymlinks(candidate); err == nil {
			if strings.HasSuffix(candidate, "/") {
				target += "/"
			}
			if path, inTree := paths.Below(r.t.Root, target); inTree && path != r.path && !strings.Contains("/"+path, "/.git/") {
				trusted = append(trusted, path)
			}
		}
	}
	return trusted
}
