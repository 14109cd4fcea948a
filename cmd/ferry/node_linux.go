package main

import "github.com/ferry/ferry/internal/node"

// runIfNode lets this program serve as the node on this machine, so that a local run needs no compiler. If the
// process was started as a node, runIfNode runs it and does not return. Otherwise it returns the path by which to
// start one.
func runIfNode() string {
	if node.Invoked() {
		node.Main()
	}
	return "/proc/self/exe"
}
