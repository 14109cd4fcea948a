//go:build !linux

package tree

func grantsLeases(int) bool { return false }
