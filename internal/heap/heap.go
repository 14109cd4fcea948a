// Package heap tunes how ferry gets its memory. Only speed depends on it.
package heap

import (
	"io"
	"runtime"
	"runtime/debug"
	"unsafe"
)

// floor keeps the collector from running often on a small heap. It is never touched, so it takes no real memory.
var floor []byte //nolint:unused // only the collector reads it

// afterFirst is the percentage by which the heap may grow between later collections. With Go's 100, a first trip of
// 150,000 files takes over 500 MB.
const afterFirst = 60

// CollectLate puts off the first garbage collection until 128 MiB are allocated. A trip allocates little beyond
// its lists of files and then exits, so most trips need no collection. Unlike a memory limit, this does not slow
// down a huge tree. It affects the whole process, so only ferry's own programs call it.
func CollectLate() {
	// The runtime starts at 4 MiB times this percentage.
	usual := debug.SetGCPercent(3200)
	runtime.AddCleanup(new([32]byte), func(percent int) {
		floor = make([]byte, 24<<20)
		debug.SetGCPercent(percent)
	}, min(usual, afterFirst))
}

// Make is make for a list that may be large and will be filled at once. On Linux
// it asks for huge pages, since faulting in small ones costs more than filling them.
func Make[T any](length, capacity int) []T {
	list := make([]T, length, capacity)
	var element T
	if size := uintptr(capacity) * unsafe.Sizeof(element); size >= 512<<10 {
		adviseHuge(uintptr(unsafe.Pointer(unsafe.SliceData(list))), size)
	}
	return list
}

// ReadString reads exactly size bytes into memory that Make gives.
func ReadString(from io.Reader, size int) (string, error) {
	data := Make[byte](size, size)
	if _, err := io.ReadFull(from, data); err != nil {
		return "", err
	}
	return unsafe.String(unsafe.SliceData(data), size), nil // nothing else refers to data
}
