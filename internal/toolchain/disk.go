package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
)

// IsProgram reports whether path leads to a file that someone may execute.
func IsProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// isPlainFile reports whether path is a regular file, and no symlink to one.
func isPlainFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// glob returns what matches patterns below root, whose own name is no pattern.
func glob(root string, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(root), pattern)
		for _, match := range matches {
			paths = append(paths, filepath.Join(root, match))
		}
	}
	return paths
}

// readSettings returns a small regular file's text, or "".
func readSettings(path string) string {
	const most = 1 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > most {
		return ""
	}
	text, _ := os.ReadFile(path)
	return string(text)
}
