//go:build linux

package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A shell's exit codes for a command that it could not start.
const (
	notExecutable = 126
	notFound      = 127
)

// spareTerminalFD is the pty in a launcher.
const spareTerminalFD = 3

const ownProgram = "/proc/self/exe"

// execFailure is what a shell would say, and exit with.
type execFailure struct {
	code int
	line string
}

// spawn starts a command as the leader of a new session.
func spawn(req request, s *streams, as syscall.SysProcAttr) (pid int, failure *execFailure, err error) {
	dir := cmp.Or(req.Dir, workspaceDir)
	if err := unix.Access(dir+"/", unix.X_OK); err != nil {
		return 0, nil, fmt.Errorf("cannot enter %s in the sandbox: %w", dir, err)
	}
	attr := &syscall.ProcAttr{Dir: dir, Env: lastOfEach(req.Env), Sys: &as}
	as.Setsid = true
	for _, fd := range s.standard {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if req.Terminal {
		attr.Sys.Setctty, attr.Sys.Ctty = true, slices.Index(s.standard[:], s.slave)
	}
	if attr.Sys.Ctty < 0 {
		// Go can make a terminal controlling only if the child inherits it, so
		// a launcher has to close it again.
		attr.Files, attr.Sys.Ctty = append(attr.Files, uintptr(s.slave)), spareTerminalFD
		pid, err = syscall.ForkExec(ownProgram, append([]string{InitName, launchRole}, req.Args...), attr)
		return pid, nil, err
	}
	failure = execvp(req.Args, attr.Env, dir, func(path string, args []string) (err error) {
		pid, err = syscall.ForkExec(path, args, attr)
		return err
	})
	return pid, failure, nil
}

// launch becomes the command, or returns the code to exit with.
func launch(args []string) int {
	closeFDs(spareTerminalFD)
	failure := execvp(args, os.Environ(), ".", func(path string, args []string) error {
		return syscall.Exec(path, args, os.Environ())
	})
	fmt.Fprint(os.Stderr, failure.line)
	return failure.code
}

// execvp searches as the C function does, calling exec, which runs in dir,
// until it succeeds.
func execvp(args, env []string, dir string, exec func(path string, args []string) error) *execFailure {
	name := args[0]
	var denied error
	for _, path := range candidates(name, env) {
		fromHere := path
		if !filepath.IsAbs(path) {
			fromHere = dir + "/" + path
		}
		var stat unix.Stat_t
		err := unix.Stat(fromHere, &stat)
		searched := path != name
		switch isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR; {
		case searched && (err != nil || isDir):
			continue
		case isDir:
			err = unix.EISDIR
		case err == nil:
			if err = exec(path, args); err == unix.ENOEXEC {
				err = exec("/bin/sh", append([]string{"sh", "--", path}, args[1:]...))
			}
		}
		if err == nil {
			return nil
		}
		if err != unix.ENOENT && err != unix.ENOTDIR {
			denied = cmp.Or(denied, err)
		}
	}
	switch {
	case denied != nil:
		return &execFailure{notExecutable, fmt.Sprintf("ferry: %s: %v\n", name, denied)}
	case strings.Contains(name, "/"):
		return &execFailure{notFound, fmt.Sprintf("ferry: %s: %v\n", name, unix.ENOENT)}
	default:
		return &execFailure{notFound, fmt.Sprintf("ferry: %s: command not found\n", name)}
	}
}

func candidates(name string, env []string) []string {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	path := lookUp(append([]string{"PATH=" + defaultPath}, env...), "PATH")
	var paths []string
	for folder := range strings.SplitSeq(path, ":") {
		paths = append(paths, cmp.Or(folder, ".")+"/"+name)
	}
	return paths
}

// lookUp returns the last setting of a variable.
func lookUp(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// lastOfEach keeps the last setting of each variable, as os/exec does.
func lastOfEach(env []string) []string {
	var kept []string
	seen := map[string]bool{}
	for _, variable := range slices.Backward(env) {
		if name, _, _ := strings.Cut(variable, "="); !seen[name] {
			seen[name], kept = true, append(kept, variable)
		}
	}
	slices.Reverse(kept)
	return kept
}
