//go:build linux

// Ferry-node is the far end of ferry's stream, as a small static program that
// ferry uploads to other machines.
package main

import "github.com/ferry/ferry/internal/node"

func main() { node.Main() }
