package clone

import "golang.org/x/sys/unix"

// copyInKernel returns how far it has come. Btrfs, XFS and ZFS make a reflink of it, and NFS copies on the server.
func copyInKernel(in, out int, start, end int64) int64 {
	for start < end {
		from, to := start, start
		n, err := unix.CopyFileRange(in, &from, out, &to, int(min(end-start, 1<<30)), 0)
		if err != nil || n == 0 {
			break
		}
		start += int64(n)
	}
	return start
}

// makeWhiteout makes the device by which an overlay marks a name as removed. That takes no privilege.
func makeWhiteout(in folder, name string) error { return unix.Mknodat(in.fd(), name, unix.S_IFCHR, 0) }
