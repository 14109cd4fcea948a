//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/state"
)

// leavePatience is how long init has to clear its sandbox before it is evicted.
const leavePatience = 20 * time.Second

// A porch is where a sandbox waits for an init that others start, as
//
//	ferry-init join FOLDER/SOCKET
//
// with FOLDER the porch's, as init sees it. That may be read-only.
type porch struct {
	dir      string
	listener *os.File
}

// openPorch listens in dir. Anyone who can reach dir may connect, once.
func openPorch(dir string) (*porch, error) {
	folder, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeFDs(folder)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	// An earlier try at the run may have left an init on its way to the same
	// folder, with another workspace. It must find nobody there.
	name := "control-" + strings.ToLower(rand.Text())
	p := &porch{dir, os.NewFile(uintptr(fd), name)}
	if err := cmp.Or(unix.Bind(fd, socketIn(folder, name)), unix.Listen(fd, 1), unix.Fchmodat(folder, name, 0o666, 0)); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// socket returns the name of the socket in the porch's folder.
func (p *porch) socket() string { return p.listener.Name() }

func (p *porch) close() {
	_ = p.listener.Close()
	_ = os.Remove(filepath.Join(p.dir, p.socket()))
}

// A landlord is whoever started the init that comes to a porch.
type landlord interface {
	// evict ends the sandbox by force, if it can, when init does not leave by itself.
	evict()
	// vacate is called once, after init has gone. It says how init ended, if it knows.
	vacate() string
}

// admit closes the porch, and returns the sandbox of the first init to connect,
// with init's own environment and plan's home. Before it is used, the caller
// may change its env. owner is who the commands are on the node.
func (p *porch) admit(ctx context.Context, plan lodging, owner Owner, by landlord) (*Sandbox, error) {
	socket, err := p.accept(ctx)
	if p.close(); err != nil {
		by.evict()
		by.vacate()
		return nil, err
	}
	s := newSandbox(socket)
	s.keeper, s.home, s.owner = &tenancy{landlord: by, control: s.control, dir: p.dir}, plan.Home, owner
	ready, err := s.greet(plan)
	if err != nil {
		s.release()
		return nil, err
	}
	if s.env = ready.Env; len(ready.fds) > 0 {
		s.oomEvents = os.NewFile(uintptr(ready.fds[0]), "memory events")
	}
	go s.listen()
	return s, nil
}

func (p *porch) accept(ctx context.Context) (socket int, err error) {
	defer context.AfterFunc(ctx, func() { _ = p.listener.SetDeadline(time.Unix(1, 0)) })()
	conn, err := p.listener.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := conn.Read(func(fd uintptr) bool {
		socket, _, err = unix.Accept4(int(fd), unix.SOCK_CLOEXEC)
		return err != unix.EAGAIN && err != unix.EINTR
	})
	if waitErr != nil {
		return 0, cmp.Or(context.Cause(ctx), waitErr)
	}
	return socket, err
}

// A tenancy keeps an init that came by a porch. Such an init cannot be killed
// from here, so it is asked to leave.
type tenancy struct {
	landlord
	control *control
	dir     string

	once sync.Once
	how  string
}

func (t *tenancy) end() string {
	t.once.Do(func() {
		t.control.hangUp()
		if awaitLeaving(t.dir) != nil {
			t.evict()
		}
		t.how = cmp.Or(t.vacate(), "no reason given")
	})
	return t.how
}

// awaitLeaving returns when no init holds the porch in dir.
func awaitLeaving(dir string) error {
	for started := time.Now(); ; time.Sleep(min(200*time.Microsecond+time.Since(started)/4, 100*time.Millisecond)) {
		lock, err := state.TryLock(dir, state.Exclusive)
		if lock.Release(); !errors.Is(err, state.ErrBusy) {
			return nil
		}
		if time.Since(started) > leavePatience {
			return fmt.Errorf("the sandbox is still there after %v", leavePatience)
		}
	}
}
