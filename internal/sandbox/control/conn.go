//go:build linux

package control

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/wire"
)

const (
	// InitFD is the socket's descriptor in an init that ferry starts itself.
	InitFD = 3
	// MaxSentFDs is how many descriptors may come with one message.
	MaxSentFDs = 3

	lengthBytes = 4
	maxMessage  = 64 << 20 // well above what the kernel takes as arguments
)

// Conn is one end of the socket between a Sandbox and its init. A message
// is a length and a gob, which unlike JSON keeps arguments that are not UTF-8.
// Nothing is read ahead and no state is shared between messages, so init can
// exec between two of them. Any goroutine may send; one receives.
type Conn struct {
	fd int

	sending sync.Mutex
	closed  bool
}

// NewConn takes over a connected socket.
func NewConn(socket int) *Conn { return &Conn{fd: socket} }

// CloseOnExec keeps the socket from the programs that this process starts.
func (c *Conn) CloseOnExec() { unix.CloseOnExec(c.fd) }

// Send sends a message with copies of fds.
func (c *Conn) Send(message any, fds ...int) error {
	frame := bytes.NewBuffer(make([]byte, lengthBytes, 1024))
	if err := gob.NewEncoder(frame).Encode(message); err != nil {
		return err
	}
	data := frame.Bytes()
	binary.BigEndian.PutUint32(data, uint32(len(data)-lengthBytes))
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}

	c.sending.Lock()
	defer c.sending.Unlock()
	if c.closed {
		return os.ErrClosed
	}
	for len(data) > 0 {
		n, err := unix.SendmsgN(c.fd, data, rights, nil, unix.MSG_NOSIGNAL)
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			return err
		}
		data = data[n:]
		rights = nil
	}
	return nil
}

// Receive decodes the next message. The caller owns the descriptors returned.
func (c *Conn) Receive(message any) ([]int, error) {
	var length [lengthBytes]byte
	fds, err := c.fill(length[:], nil)
	if err == nil && binary.BigEndian.Uint32(length[:]) > maxMessage {
		err = unix.EMSGSIZE
	}
	if err == nil {
		body := make([]byte, binary.BigEndian.Uint32(length[:]))
		if fds, err = c.fill(body, fds); err == nil {
			err = wire.Decode(body, message)
		}
	}
	if err != nil {
		sys.CloseFDs(fds...)
		return nil, err
	}
	return fds, nil
}

// fill reads all of data, and appends the descriptors that came with it to fds.
func (c *Conn) fill(data []byte, fds []int) ([]int, error) {
	rights := make([]byte, unix.CmsgSpace(4*MaxSentFDs))
	for len(data) > 0 {
		n, rightsLen, _, _, err := unix.Recvmsg(c.fd, data, rights, unix.MSG_CMSG_CLOEXEC)
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			return fds, err
		case n == 0:
			return fds, io.EOF
		}
		messages, err := unix.ParseSocketControlMessage(rights[:rightsLen])
		if err != nil {
			return fds, err
		}
		for _, m := range messages {
			sent, err := unix.ParseUnixRights(&m)
			if err != nil {
				return fds, err
			}
			fds = append(fds, sent...)
		}
		data = data[n:]
	}
	return fds, nil
}

// HangUp tells the far end that no more will be sent. Any goroutine may call it.
func (c *Conn) HangUp() {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !c.closed {
		_ = unix.Shutdown(c.fd, unix.SHUT_WR)
	}
}

// Close closes the socket. Only the receiving goroutine may call it, and only once.
func (c *Conn) Close() {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.closed = true
	sys.CloseFDs(c.fd)
}

// SetSize sets the size of the terminal that is open as fd.
func SetSize(fd int, size Size) error {
	return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
}
