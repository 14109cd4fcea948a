//go:build !linux

package main

// runIfNode returns no path: a node needs Linux.
func runIfNode() string { return "" }
