//go:build linux

// Package node is the far end of a stream: a program with no daemon, no need
// for root and no need for git, whose state is files under one folder.
package node

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/ferry/ferry/internal/heap"
	"github.com/ferry/ferry/internal/node/agenthelper"
	"github.com/ferry/ferry/internal/node/sshhelper"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/gpu"
	"github.com/ferry/ferry/internal/sandbox/pid1"
	"github.com/ferry/ferry/internal/sandbox/subid"
)

// Invoked reports whether this process was started as one of the node's programs.
func Invoked() bool {
	name := filepath.Base(os.Args[0])
	return name == protocol.NodeName || name == sandbox.InitName
}

// Main runs the program that the arguments name, and exits.
func Main() {
	if filepath.Base(os.Args[0]) == sandbox.InitName {
		pid1.Main()
	}
	if err := dispatch(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", protocol.NodeName, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func dispatch(args []string) error {
	if len(args) != 2 {
		return errUsage
	}
	switch verb, dir := args[0], args[1]; verb {
	case "filter":
		return workspace.ServeFilter(dir, os.Stdin, os.Stdout)
	case protocol.PackVerb, protocol.UnpackVerb:
		return copyArchive(verb, dir)
	case protocol.ReadVerb:
		return serveSmallFiles()
	case protocol.SaveImageVerb, protocol.RestoreImageVerb:
		return carryImageChanges(verb, dir)
	case protocol.ExportVerb:
		return exportTracked(dir)
	case protocol.TrackInVerb, protocol.TrackOutVerb:
		return syncTracked(verb, dir)
	case protocol.SSHHelperVerb:
		sshhelper.Main()
		return nil
	case protocol.PrepareVerb:
		return agenthelper.Prepare(dir, os.Stdout)
	case protocol.SurveyVerb:
		return agenthelper.Survey(dir, os.Stdout)
	case protocol.RelayVerb:
		return agenthelper.Relay(dir, os.Stdin, os.Stdout)
	case subid.ReclaimVerb, subid.MeasureVerb:
		return subid.Serve(verb, dir, os.Stdout)
	case protocol.OpenDevicesVerb:
		return gpu.Open(filepath.SplitList(dir)...)
	case "serve":
		setUpProcess()
		return serve(dir)
	case "supervise":
		setUpProcess()
		return supervise(dir)
	default:
		return podVerb(verb, dir)
	}
}

var errUsage = errors.New("this program is started by ferry, not by hand")

// setUpProcess makes the process independent of how it was started.
func setUpProcess() {
	syscall.Umask(0o022)
	// Caught rather than ignored, since commands would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
	heap.CollectLate()
}
