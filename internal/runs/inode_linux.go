package runs

import "golang.org/x/sys/unix"

// inodeAt returns the zero Inode if nothing is at path.
func inodeAt(path string) Inode {
	var status unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &status); err != nil {
		// Some containers forbid statx.
		var plain unix.Stat_t
		_ = unix.Stat(path, &plain)
		return Inode{Number: plain.Ino}
	}
	if status.Mask&unix.STATX_BTIME == 0 {
		return Inode{Number: status.Ino}
	}
	return Inode{Number: status.Ino, Born: status.Btime.Sec*1e9 + int64(status.Btime.Nsec)}
}
