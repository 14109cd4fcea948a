package landing

import "golang.org/x/sys/unix"

const (
	// alwaysFoldsUnicode says whether even a case-sensitive volume takes
	// composed and decomposed letters for the same.
	alwaysFoldsUnicode = false
	// alwaysInheritsGroup says whether a new file gets its folder's group even
	// without the folder's setgid bit.
	alwaysInheritsGroup = false
)

func renameNoReplace(from, to place) error {
	return unix.Renameat2(int(from.in), from.name, int(to.in), to.name, unix.RENAME_NOREPLACE)
}

func renameExchange(a, b place) error {
	return unix.Renameat2(int(a.in), a.name, int(b.in), b.name, unix.RENAME_EXCHANGE)
}

func deviceOf(st *unix.Stat_t) uint64 { return st.Dev }

func modeOf(st *unix.Stat_t) uint32 { return st.Mode }

// mountOf tells bind mounts of one device apart, since Linux 5.8.
func mountOf(p place) uint64 {
	var st unix.Statx_t
	if unix.Statx(int(p.in), p.name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &st) != nil {
		return 0
	}
	return st.Mnt_id
}

// flushesWhole reports whether syncfs is known to be as good as an fsync of
// every file. On FUSE and network filesystems it may not be.
func flushesWhole(fd int) bool { return isLocal(fd) }

// hasWriter reports whether the file at p is known to be open for writing. The kernel refuses a
// read lease on such a file. A network filesystem refuses one for other reasons too.
func hasWriter(p place) bool {
	file, err := p.openFile()
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	if !isLocal(int(file.Fd())) {
		return false
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		// Closing would not end the lease while a child that is being started shares the descriptor.
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err == unix.EAGAIN
}

// isLocal reports whether fd is on one of the usual filesystems that the kernel keeps by itself.
func isLocal(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}

// flushWhole flushes the filesystem that holds fd.
func flushWhole(fd int) error { return unix.Syncfs(fd) }

// sendData sends one file's bytes to the drive.
func sendData(fd int) error { return unix.Fdatasync(fd) }
