//go:build !linux

package main

// playNode returns no path: a node needs Linux.
func playNode() string { return "" }
