package protocol

// Layout is what a sandbox shows beside the trees.
type Layout struct {
	Mounts []Mount
	Files  []File
}

// Mount is a folder of the node's, shown at WorkspaceDir/Name.
type Mount struct {
	// Path is absolute, or starts with "~/".
	Path, Name string
	Writable   bool
}

// File is shown read-only at Dest, a path under WorkspaceDir.
type File struct {
	Dest       string
	Content    []byte
	Executable bool
}
