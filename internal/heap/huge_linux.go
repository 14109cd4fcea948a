package heap

import "golang.org/x/sys/unix"

// adviseHuge asks for huge pages wherever the range touches one. The advice changes no content.
func adviseHuge(start, size uintptr) {
	const page = 2 << 20
	first, end := start&^(page-1), (start+size+page-1)&^(page-1)
	_, _, _ = unix.RawSyscall(unix.SYS_MADVISE, first, end-first, unix.MADV_HUGEPAGE)
}
