//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/node/supervisor"
	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/backend/namespaces"
	"github.com/ferry/ferry/internal/sandbox/lending"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/toolchain"
)

func probe(dir string, request protocol.Request) (*protocol.Status, error) {
	asked := request.Probe
	if asked.Glance != nil || asked.Peek != nil {
		return probeRuns(dir, *asked)
	}
	path := commandPath(dir, request.Path, asked.Thorough)
	if err := findProgram(asked.Program, path); err != nil {
		return nil, err
	}
	if asked.Thorough {
		if err := namespaces.Check(dir); err != nil {
			return nil, err
		}
	}
	gpus, err := probeGPUs(asked)
	if err != nil {
		return nil, err
	}
	found := status(dir)
	found.GPUs = gpus
	found.Path = path
	if asked.Thorough {
		found.Tools = probeTools(dir, path, asked.Tools)
		found.Docker = probeDocker()
	}
	found.HasStore = asked.Store != nil && state.Exists(store.Path(dir, *asked.Store))
	if asked.Thorough {
		damaged, err := store.MendAll(context.Background(), dir)
		if err != nil {
			return nil, fmt.Errorf("checking what the node has stored: %w", err)
		}
		if damaged > 0 {
			notice := fmt.Sprintf("damaged files in its cache were thrown away (%d); the next run sends them again", damaged)
			found.Tools.Notices = append(found.Tools.Notices, notice)
		}
	}
	for _, run := range asked.Runs {
		if folder, err := runfolder.Of(dir, run); err == nil && folder.Ended() {
			found.Ended = append(found.Ended, run)
		}
	}
	return found, nil
}

func probeTools(dir, path string, asked protocol.ToolsProbe) (found protocol.ToolsStatus) {
	config := sandbox.Config{Path: path, Tools: asked.Tools, Hide: []string{filepath.Dir(dir)}}
	if !asked.Tools.Local {
		config.Variables = supervisor.Variables(dir)
		found.Versions = toolchain.Versions(context.Background(), asked.Tools.Languages, path, config.Variables)
	}
	loans, err := lending.Loans(config)
	if err != nil {
		found.Notices = []string{err.Error()}
		return found
	}
	for _, loan := range loans {
		if name := loan.For; !slices.Contains(found.Lent, name) {
			found.Lent = append(found.Lent, name)
		}
	}
	found.Notices = namespaces.TryLending(dir, config)
	return found
}

func status(dir string) *protocol.Status {
	s := &protocol.Status{CPUs: runtime.GOMAXPROCS(0), Running: runsInFlight(), System: runtime.GOOS + "/" + runtime.GOARCH}
	if load, err := os.ReadFile("/proc/loadavg"); err == nil {
		_, _ = fmt.Sscan(string(load), &s.Load)
	}
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) == nil {
		s.FreeBytes = disk.Bavail * uint64(disk.Bsize)
	}
	return s
}

// findProgram passes a relative path, which names a file in the workspace.
func findProgram(program, path string) error {
	if program == "" {
		return nil
	}
	candidates := []string{program}
	if !strings.Contains(program, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(path) {
			candidates = append(candidates, filepath.Join(dir, program))
		}
	} else if !filepath.IsAbs(program) || strings.HasPrefix(program, protocol.WorkspaceDir+"/") {
		return nil
	}
	for _, candidate := range candidates {
		if info, err := os.Stat(candidate); err == nil && !info.IsDir() && unix.Access(candidate, unix.X_OK) == nil {
			return nil
		}
	}
	return fault.New(fault.NoNode, "%q is not on its PATH", program).
		WithHint("install it there and run `ferry doctor`, which reads the PATH again; or set `path` for the node")
}

const (
	shellDeadline = 4 * time.Second
	pathLifetime  = 24 * time.Hour
)

// commandPath returns given, or else the PATH of the user's interactive login
// shell: version managers set it there, and nowhere that ssh reads.
func commandPath(dir, given string, refresh bool) string {
	if given != "" {
		return expandHome(given)
	}
	file := filepath.Join(dir, "path")
	remembered := func() string {
		if info, err := os.Stat(file); refresh || err != nil || time.Since(info.ModTime()) > pathLifetime {
			return ""
		}
		path, _ := state.Read(file)
		return path
	}
	if path := remembered(); path != "" {
		return path
	}
	// Of many runs that arrive together, one asks.
	lock, _ := state.Acquire(context.Background(), file+".lock", state.Exclusive)
	defer lock.Release()
	path := remembered()
	if path == "" {
		asked, variables := askShell()
		// Without the variables, toolchains are looked for in their usual places.
		_ = state.Write(supervisor.VariablesFile(dir), []byte(strings.Join(variables, "\n")), state.Disposable)
		path = cmp.Or(asked, os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")
		_ = state.Write(file, []byte(path), state.Disposable) // if it fails, the shell is asked again
	}
	return path
}

// expandHome replaces the "~" that starts a folder of path.
func expandHome(path string) string {
	dirs := filepath.SplitList(path)
	for i, dir := range dirs {
		if dir == "~" || strings.HasPrefix(dir, "~/") {
			dirs[i] = os.Getenv("HOME") + dir[1:]
		}
	}
	return strings.Join(dirs, string(filepath.ListSeparator))
}

// askShell returns the login shell's PATH, and those of its variables that say where toolchains are.
func askShell() (path string, variables []string) {
	ctx, cancel := context.WithTimeout(context.Background(), shellDeadline)
	defer cancel()
	shell := cmp.Or(os.Getenv("SHELL"), "/bin/sh")
	// A leading dash in the name asks for a login shell in a way that csh takes too.
	cmd := exec.CommandContext(ctx, shell, "-i", "-c", "echo; exec /usr/bin/env")
	cmd.Args[0] = "-" + filepath.Base(shell)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 100 * time.Millisecond
	out, _ := cmd.Output()
	wanted := toolchain.Variables()
	for line := range strings.Lines(string(out)) {
		line = strings.TrimRight(line, "\r\n")
		if name, value, ok := strings.Cut(line, "="); ok && name == "PATH" {
			path = value
		} else if ok && slices.Contains(wanted, name) {
			variables = append(variables, line)
		}
	}
	return path, variables
}
