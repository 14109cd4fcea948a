// Package heap tunes the garbage collector of ferry's own programs.
package heap

// floor is never touched, so it takes no memory. The collector still counts it.
var floor []byte

// CollectLate lets the heap grow by some tens of megabytes before the first
// collection. A trip allocates little beyond its lists of files and then exits,
// so most need none; unlike a memory limit, this costs a huge tree nothing.
func CollectLate() {
	if floor == nil {
		floor = make([]byte, 48<<20)
	}
}
