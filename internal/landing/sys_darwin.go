package landing

import "golang.org/x/sys/unix"

const (
	alwaysFoldsUnicode  = true
	alwaysInheritsGroup = true
)

func renameNoReplace(from, to place) error {
	return unix.RenameatxNp(int(from.in), from.name, int(to.in), to.name, unix.RENAME_EXCL)
}

// renameExchange trusts only APFS: some other drivers accept RENAME_SWAP and
// then rename over the target.
func renameExchange(a, b place) error {
	var fs unix.Statfs_t
	if unix.Fstatfs(int(a.in), &fs) != nil || unix.ByteSliceToString(fs.Fstypename[:]) != "apfs" {
		return unix.ENOTSUP
	}
	return unix.RenameatxNp(int(a.in), a.name, int(b.in), b.name, unix.RENAME_SWAP)
}

func deviceOf(st *unix.Stat_t) uint64 { return uint64(st.Dev) }

func modeOf(st *unix.Stat_t) uint32 { return uint32(st.Mode) }

// mountOf has nothing to add: every mount is a device of its own.
func mountOf(place) uint64 { return 0 }

func flushesWhole(int) bool { return false }

// hasWriter cannot tell: macOS has no lease that an ordinary program may take.
func hasWriter(place) bool { return false }

func flushWhole(int) error { return unix.ENOTSUP }

func sendData(fd int) error { return unix.Fsync(fd) }
