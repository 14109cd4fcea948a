//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A lodging is what init must know in a sandbox that others have made.
type lodging struct {
	// Home is the private home. Init links into it what ImageHome holds, if that is set.
	Home, ImageHome string
	// Steward is set if init is root, and commands are not.
	Steward *steward
	// WatchMemory asks for the file that counts the sandbox's kills for memory.
	WatchMemory bool
	// Limits has those that an engine was asked for, and may have dropped with a warning.
	Limits protocol.Sandbox
	// Filter adds the built-in sandbox's seccomp filter, and NoSetID that of forbidSetID.
	Filter, NoSetID bool
}

// join serves the Sandbox that listens at path. When that hangs up or dies, it
// ends every other process and returns.
func join(path string) error {
	// The lock lasts as long as this process, and tells others when it has gone.
	folder, err := unix.Open(filepath.Dir(path), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.Flock(folder, unix.LOCK_SH)
	}
	if err != nil {
		return fmt.Errorf("locking %s: %w", filepath.Dir(path), err)
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = unix.Connect(socket, socketIn(folder, filepath.Base(path)))
	}
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", path, err)
	}
	return lodge(socket)
}

// lodge is join from the connected socket on.
func lodge(socket int) error {
	runtime.GOMAXPROCS(2)
	runtime.LockOSThread() // what commands inherit is set by thread
	unix.Umask(0o022)
	s := newServer(&control{fd: socket})
	var plan lodging
	if _, err := s.parent.receive(&plan); err != nil {
		return err
	}
	s.steward = plan.Steward
	fds, err := plan.moveIn()
	if err == nil {
		err = s.serve(os.Environ(), fds...)
	}
	_ = s.parent.send(reportOn(0, err))
	return s.killAll()
}

// socketIn returns an address that fits, however long the folder's path is.
func socketIn(folder int, name string) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder, name)}
}

// moveIn returns the descriptors for init's first report.
func (l *lodging) moveIn() ([]int, error) {
	// Where init is not process 1, orphans would otherwise leave its sight.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopting orphans: %w", err)
	}
	reserveThreads()
	if err := confirmLimits(limitsOf(l.Limits), cgroupRoot, "the engine"); err != nil {
		return nil, err
	}
	if err := l.Steward.prepare(); err != nil {
		return nil, err
	}
	if l.ImageHome != "" && l.ImageHome != "/" {
		l.linkImageHome(".")
	}
	if err := l.installFilters(); err != nil {
		return nil, fmt.Errorf("installing the seccomp filter: %w", err)
	}
	if !l.WatchMemory {
		return nil, nil
	}
	for _, path := range []string{cgroupRoot + "/" + oomEventsV2, cgroupRoot + "/memory/" + oomEventsV1} {
		if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			return []int{fd}, nil
		}
	}
	return nil, errors.New("the container has no memory cgroup, so --memory cannot be enforced")
}

func (l *lodging) installFilters() (err error) {
	if l.Filter {
		err = installFilter()
	}
	if l.NoSetID && err == nil {
		err = forbidSetID()
	}
	return err
}

// sharedFolders are those of a home that all programs write to. They stay in
// the private home, where they are writable and last from run to run.
var sharedFolders = []string{".cache", ".config", ".local", ".local/share", ".local/state", ".npm"}

// linkImageHome keeps the tools and settings of the image's user at their
// usual places under ~. It leaves alone what the private home has already, and
// a link that cannot be made costs no more than that convenience.
func (l *lodging) linkImageHome(folder string) {
	for _, name := range state.Names(filepath.Join(l.ImageHome, folder)) {
		name = filepath.Join(folder, name)
		private := filepath.Join(l.Home, name)
		if !slices.Contains(sharedFolders, name) {
			_ = os.Symlink(filepath.Join(l.ImageHome, name), private)
			continue
		}
		if os.Mkdir(private, 0o755) == nil && l.Steward != nil {
			_ = os.Lchown(private, l.Steward.User.UID, l.Steward.User.GID)
		}
		if info, err := os.Lstat(private); err == nil && info.IsDir() && name != ".cache" {
			l.linkImageHome(name)
		}
	}
}

// reserveThreads has the runtime start, now, the threads that init will need.
// Once commands have used up a limit on processes, starting one would be fatal.
func reserveThreads() {
	const threads = 5
	var locked, done sync.WaitGroup
	locked.Add(threads)
	for range threads {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
