//go:build !linux

package sandbox

// Inside is false, since ferry's sandboxes exist only on Linux.
func Inside() bool { return false }
