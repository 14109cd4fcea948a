// Package lent searches the folders that a sandbox borrows for what the secret
// rules keep home. It changes nothing in them: package sandbox/lending covers what it finds.
//
// Most of a lent folder is what a package manager has installed. That is public,
// and builds need it, test keys and all. So an installed file counts only if it
// is named as a file of logins is, such as .env or .npmrc. A file that somebody
// has added or edited since is judged as a committed file of the checkout would be.
//
// What has been learnt of a folder is remembered for the whole node, so a later search reads only what has changed.
// Adding, removing or replacing a file changes the status of its folder, and every search checks every folder.
// Writing to a file in place does not. So every search also checks the files that are most likely to gain a secret:
// those named as secrets or settings are, and the others as far as there is time. An hourly sweep checks them all.
package lent

// A Kind says whose files a folder holds, and so how it is searched.
type Kind int

const (
	// Own is a folder that the user may have written in, at any depth. All of it is searched.
	Own Kind = iota
	// Downloaded is a toolchain or a package cache, which may have a million
	// files. All count as installed, and only its top levels are searched.
	Downloaded
)

// A Folder is one that is lent.
type Folder struct {
	// Path is absolute and free of symlinks.
	Path string
	Kind Kind
	// As is the folder's path for the secret rules, and Withhold and Allow are the user's globs for them.
	As              string
	Withhold, Allow []string
	// Skip lists the absolute paths in it that the sandbox hides anyway.
	Skip []string
}

// A Finding is a file, or a repository's folder of objects, that the command must not read.
type Finding struct {
	// Path is absolute.
	Path, Rule string
	// Masked is the file's content with placeholders for its secrets, or nil if it is withheld whole.
	Masked []byte
}

// A Memory says where a search finds what earlier ones have learnt. The zero value remembers nothing.
type Memory struct {
	// Dir has a record for each folder that has been searched. All the runs of a node share it.
	Dir string
	// RecentFile lists the folders of the last search that used this file. The next one will probably lend the same.
	RecentFile string
	// Sweep checks the status of every file now, rather than once an hour. Files that have not changed are still not read.
	Sweep bool
}

// A Search returns what must be kept from the command in folders, sorted by path. It is not safe for concurrent use.
type Search func(folders []Folder) ([]Finding, error)
