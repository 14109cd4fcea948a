package workspace

import "path/filepath"

// DockerStoreName is the folder in a workspace that has the images of --docker. Subordinate ids own some of its files.
const DockerStoreName = "docker"

// DockerStore is the path of that folder.
func (w *Workspace) DockerStore() string { return filepath.Join(w.Dir, DockerStoreName) }

// WrittenByCommands lists the workspace's folders that commands can write to.
func (w *Workspace) WrittenByCommands() []string {
	return []string{w.Root(), w.apart(), w.Home(), filepath.Join(w.Dir, "layers")}
}
