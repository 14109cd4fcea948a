// Ferry runs a command on a copy of a checkout, in a sandbox, and brings its
// edits home.
package main

import (
	"os"

	"github.com/ferry/ferry/internal/cli"
	"github.com/ferry/ferry/internal/heap"
)

func main() {
	node := runIfNode()
	heap.CollectLate()
	os.Exit(cli.Main(os.Args[1:], node))
}
