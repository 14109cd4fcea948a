// Ferry runs a command on a copy of a checkout, in a sandbox, and brings its
// edits home.
package main

import (
	"os"
	"runtime/debug"

	"github.com/ferry/ferry/internal/cli"
)

func main() {
	node := playNode()
	// A trip allocates little beyond its lists of files, so collect late.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(160 << 20)
	os.Exit(cli.Main(os.Args[1:], node))
}
