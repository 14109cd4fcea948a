//go:build linux

package pid1

import (
	"fmt"
	"os"
	"strconv"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/docker"
	"github.com/ferry/ferry/internal/sandbox/subid"
)

// Main plays the role that the arguments name. It never returns.
func Main() { os.Exit(play(os.Args[1:])) }

// play returns the code to exit with.
func play(args []string) int {
	role := ""
	if len(args) > 1 {
		role = args[0]
	}
	switch role {
	case control.LaunchRole:
		return launch(args[1:])
	case control.LeadRole:
		return lead(args[1:])
	case control.JoinRole:
		return exitCode(join(args[1]))
	case control.DescendRole:
		return exitCode(descend(args[1], args[2:]))
	case control.GiveBackRole:
		return exitCode(giveBack(args[1:]))
	case control.RelayRole:
		return exitCode(relay(args[1]))
	case control.DockerRole:
		return exitCode(docker.Main(args[1:]))
	case control.MappedRole:
		return exitCode(subid.Become(args[1:]))
	}
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, control.InitName+": only ferry starts this, as a sandbox's first process")
		return int(fault.Usage)
	}
	if role == control.KeepRole {
		keepAlive()
		return 0
	}
	// The built-in sandbox has no stderr, so the error goes to ferry.
	parent := control.NewConn(control.InitFD)
	var err error
	if role == control.ServeRole {
		s := newServer(parent)
		s.keeper, _ = strconv.Atoi(args[2]) // buildAndServe has written it
		err = s.serve(control.Report{Env: []string{"PATH=" + args[1]}})
	} else {
		err = buildAndServe(parent)
	}
	_ = parent.Send(control.ReportOn(0, err))
	return int(fault.Uncontained)
}

// exitCode prints err, if there is one, and returns the code to exit with.
func exitCode(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", control.InitName, err)
	return int(fault.Uncontained)
}
