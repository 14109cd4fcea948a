package sys

import (
	"os/exec"
	"path/filepath"
)

// SystemPath has the folders of the programs that a system's packages install.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// FindSystemProgram looks for a program in SystemPath.
func FindSystemProgram(name string) (path string, found bool) {
	for _, folder := range filepath.SplitList(SystemPath) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path, true
		}
	}
	return "", false
}
