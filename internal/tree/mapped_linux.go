package tree

import (
	"errors"

	"golang.org/x/sys/unix"
)

func fileSystemOf(folder int) fileSystem {
	var info unix.Statfs_t
	if unix.Fstatfs(folder, &info) != nil {
		return unknownKind
	}
	switch uint32(info.Type) {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.HUGETLBFS_MAGIC:
		return inMemory
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return localDisk
	}
	return unknownKind
}

// openForWriting reports whether any process has the file open for writing, even if only through a mapping. It
// asks for a read lease, which Linux refuses in that case. Unlike a flush, this writes nothing to the disk. Only a
// file's owner may ask, so known is false for other users' files.
func openForWriting(folder int, name string) (open, known bool) {
	fd, err := openAt(folder, name, unix.O_NONBLOCK)
	if err != nil {
		return false, false
	}
	defer func() { _ = unix.Close(fd) }()
	// A writer that comes during the lease raises this signal, which is harmless in any process.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGURG)); err != nil {
		return false, false
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return true, errors.Is(err, unix.EAGAIN)
	}
	// Closing would not end the lease while a child that is being started shares the descriptor.
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return false, true
}
