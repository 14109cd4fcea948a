package main

import "github.com/ferry/ferry/internal/node"

// playNode lets this program be its own node on this machine, so that a local
// run needs no compiler. It does not return if it was started as the node, and
// otherwise returns the path to start it by.
func playNode() string {
	if node.Invoked() {
		node.Main()
	}
	return "/proc/self/exe"
}
