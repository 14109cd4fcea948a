//go:build linux

// Ferry-node is the program that runs on a node. It is small and statically linked, so that ferry can upload it to
// other machines.
package main

import "github.com/ferry/ferry/internal/node"

func main() { node.Main() }
