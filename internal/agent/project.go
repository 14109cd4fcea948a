package agent

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// CarryProject handles the project's files that the agent reads at home but that are not sent, mostly because git
// ignores them. Rules and claude's instructions go to the sandbox's home folder, and the user is told of the rest.
// travels reports whether the file at an absolute path is sent.
func (k *Kit) CarryProject(travels func(file string) bool) {
	if k.travels != nil {
		return // the kit is packed again for another node
	}
	k.travels = travels
	if carried := k.access.claude; carried != nil {
		k.carryClaudeInstructions()
		for _, file := range carried.hooked {
			if !travels(file) {
				k.noticeOnce("the hooks in %q do not run in the sandbox; a rule under permissions.deny would hold there", file)
			}
		}
	}
	for i, file := range k.leftBehind(k.profile.ProjectRules) {
		// A command could have made it a symlink to any file of the user's.
		if real := realPath(file.full); !k.home.inCheckout(real) {
			k.noticeOnce("%q stays here, since it leads out of the checkout", file.full)
		} else {
			name := fmt.Sprintf("%s/project-%d-%s", path.Dir(file.glob), i, path.Base(file.name))
			k.carryFile(real, name, file.name, file.name)
		}
	}
	for _, file := range k.leftBehind(k.profile.ProjectFiles) {
		k.noticeOnce("%s reads %q here, which is not sent; if git ignores it, --include sends it", k.profile.Name, file.name)
	}
}

// A projectFile is a match of glob. Its name starts at the checkout's root.
type projectFile struct{ glob, name, full string }

// leftBehind returns the matches of globs that do not travel, from the checkout's root down to the working directory.
func (k *Kit) leftBehind(globs []string) (files []projectFile) {
	for _, dir := range k.home.projectDirs() {
		for _, glob := range globs {
			matches, _ := fs.Glob(os.DirFS(dir), glob)
			for _, match := range matches {
				full := filepath.Join(dir, match)
				name, _ := filepath.Rel(k.home.Root, full)
				if k.home.inCheckout(full) && !k.travels(full) {
					files = append(files, projectFile{glob, name, full})
				}
			}
		}
	}
	return files
}
