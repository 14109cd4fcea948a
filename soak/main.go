//go:build linux

// Soak makes many mixed runs, locally, over SSH and in Docker, while it kills
// clients, links and nodes, and checks that nothing is lost, repeated or left
// behind. It needs root, and runs at the top of the module. See docs/dev/soak.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed/enginebed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// workVariable names the work folder, for the process that is started inside the namespaces.
const workVariable = "FERRY_SOAK_DIR"

var (
	runCount  = flag.Int("runs", 1000, "how many runs to make")
	laneCount = flag.Int("users", 4, "how many users make them, side by side")
	seed      = flag.Uint64("seed", rand.Uint64N(1_000_000), "chooses each run, its fault, and the fault's moment")
	only      = flag.String("only", "", "make only the runs with all these `words` in their description, such as ssh,session")
	verbose   = flag.Bool("v", false, "print each run")
	keep      = flag.Bool("keep", false, "keep the work folder")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	var err error
	if *runCount < 1 || *laneCount < 1 || flag.NArg() > 0 {
		err = errors.New("give at least one run and one user, and no other argument")
	} else if dir := os.Getenv(workVariable); dir != "" {
		err = soak(dir)
	} else {
		err = enclose()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && err == error(exit) {
		os.Exit(1) // it has said why
	} else if err != nil {
		log.Fatal("soak: ", err)
	}
}

// enclose builds ferry, and starts this program again in pid, mount and network
// namespaces. Every process that it can see, and so kill, is then its own.
func enclose() error {
	if err := errors.Join(sshbed.Check(), enginebed.Check(enginebed.Options{})); err != nil {
		return fmt.Errorf("it needs %w (scripts/test installs the programs)", err)
	}
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		return err
	}
	if *keep {
		log.Print("the work folder is ", dir)
	} else {
		defer func() { _ = state.RemoveAll(dir) }()
	}
	self, err := os.Executable()
	if err := errors.Join(err, os.Chmod(dir, 0o755), build(dir, "ferry"), build(dir, "ferry-node", "CGO_ENABLED=0")); err != nil {
		return err
	}
	// The shell is process 1, and reaps the supervisors that outlive their parents.
	const boot = `mount --make-rprivate /; mount -t proc proc /proc; ip link set lo up; "$@"; exit`
	inner := exec.Command("sh", slices.Concat([]string{"-ec", boot, "sh", self, fmt.Sprint("-seed=", *seed)}, os.Args[1:])...)
	inner.Env = append(os.Environ(), workVariable+"="+dir, "TMPDIR="+dir)
	inner.Stdout = os.Stdout
	inner.Stderr = os.Stderr
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET,
		Pdeathsig:  syscall.SIGKILL,
	}
	return runUntilInterrupt(inner)
}

func build(dir, name string, env ...string) error {
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(dir, "bin", name), "./cmd/"+name)
	cmd.Env = append(cmd.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	return nil
}

func wanted(e *episode) bool {
	return !slices.ContainsFunc(strings.Split(*only, ","), func(word string) bool { return !strings.Contains(e.String(), word) })
}
