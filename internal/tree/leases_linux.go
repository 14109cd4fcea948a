package tree

import "golang.org/x/sys/unix"

// grantsLeases reports whether an open folder's file system refuses a read lease only for a file that is open for writing.
func grantsLeases(folder int) bool {
	var info unix.Statfs_t
	return fileSystemOf(folder) != unknownKind || unix.Fstatfs(folder, &info) == nil && uint32(info.Type) == unix.OVERLAYFS_SUPER_MAGIC
}
