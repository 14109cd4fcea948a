//go:build !linux

package heap

func adviseHuge(_, _ uintptr) {}
