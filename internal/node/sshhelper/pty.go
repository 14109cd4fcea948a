//go:build linux

package sshhelper

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
)

// A pty is a command's terminal. Its output ends with the command's own process.
type pty struct {
	master, slave *os.File
	// held keeps the slave open, or the master would report an end whenever the command has closed its terminal.
	held *os.File
}

func openPty(asked protocol.SSHTerminal) (*pty, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	p := &pty{master: master}
	if err := p.use(func(fd int) error { return p.prepare(fd, asked.Modes) }); err != nil {
		closeAll(p.slave)
		p.close()
		return nil, fmt.Errorf("opening a terminal: %w", err)
	}
	p.control(protocol.SSHControl{Resize: &asked.Size})
	return p, nil
}

// prepare sets the modes of the pty that master belongs to, and opens its slave.
func (p *pty) prepare(master int, modes []byte) error {
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	for _, end := range []**os.File{&p.slave, &p.held} {
		if *end, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
			return err
		}
	}
	settings, err := unix.IoctlGetTermios(master, unix.TCGETS)
	if err != nil {
		return err
	}
	settings.Iflag |= unix.IUTF8 // backspace erases a whole character
	applyModes(settings, modes)
	return unix.IoctlSetTermios(master, unix.TCSETS, settings)
}

// use calls do with the master's descriptor, which stays one that supports deadlines.
func (p *pty) use(do func(fd int) error) error {
	raw, err := p.master.SyscallConn()
	if err != nil {
		return err
	}
	var doErr error
	if err := raw.Control(func(fd uintptr) { doErr = do(int(fd)) }); err != nil {
		return err
	}
	return doErr
}

func (p *pty) attach(cmd *exec.Cmd) []*os.File {
	cmd.Stdin = p.slave
	cmd.Stdout = p.slave
	cmd.Stderr = p.slave
	cmd.SysProcAttr.Setctty = true
	cmd.Env = append(cmd.Env, "SSH_TTY="+p.slave.Name())
	return []*os.File{p.slave}
}

func (p *pty) carry(data, _ net.Conn, exited <-chan struct{}) {
	go func() { _, _ = io.Copy(p.master, data) }()
	go func() {
		<-exited
		_ = p.master.SetReadDeadline(time.Unix(1, 0))
	}()
	if _, err := io.Copy(data, p.master); errors.Is(err, os.ErrDeadlineExceeded) {
		// A process in the background could go on writing for ever.
		const mostBuffered = 1 << 20
		_, _ = io.Copy(data, io.LimitReader(leftover{p}, mostBuffered))
	}
}

// leftover reads what has been written to a pty so far.
type leftover struct{ *pty }

func (l leftover) Read(buffer []byte) (n int, err error) {
	err = l.use(func(fd int) error {
		n, err = syscall.Read(fd, buffer)
		return err
	})
	if err != nil || n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (p *pty) control(asked protocol.SSHControl) {
	if size := asked.Resize; size != nil {
		// It fails only when the command has ended.
		_ = p.use(func(fd int) error {
			return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
		})
	}
	if asked.Broken {
		p.hangUp()
	}
}

// hangUp leaves the signals to the kernel.
func (p *pty) hangUp() { p.close() }

func (p *pty) close() { closeAll(p.held, p.master) }
