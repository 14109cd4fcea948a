//go:build linux

package sandbox

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// The exchange with init: a blueprint or a lodging goes in, and a report with
// ID 0 says whether the sandbox stands. Then each request but signalOp and
// reserveOp is answered by a report with its ID, and a command's end by a second one.

type operation int

const (
	runOp     operation = iota
	signalOp            // for the command whose request had this ID
	socketOp            // a TCP socket comes with the answer
	pauseOp             // every process but init
	resumeOp            // those that pauseOp stopped
	killAllOp           // every process but init
	reserveOp           // threads, ahead of a limit on them
)

type request struct {
	Op     operation
	ID     int
	Signal syscall.Signal
	Family int // of the socket

	Args, Env []string
	Dir       string
	Sent      [3]bool // which of the standard streams come with the message
	Terminal  bool
	Size      Size
	// Log, if set, is a file that takes the output.
	Log string
	// AsRoot keeps a steward from changing to the sandbox's user.
	AsRoot bool
}

// report is init's news of command ID. The pty's master comes with the news of a start.
type report struct {
	ID     int
	Exited bool
	Code   int

	Env     []string // for ID 0: what only init can know of the environment
	Notices []string // of a blueprint's overlays

	Failure string
	Errno   syscall.Errno
}

// reportOn says that request id has failed with err, or if that is nil, succeeded.
func reportOn(id int, err error) report {
	if err == nil {
		return report{ID: id}
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return report{ID: id, Failure: err.Error(), Errno: errno}
}

func (r report) err() error {
	if r.Failure == "" {
		return nil
	}
	return &initError{r.Failure, r.Errno}
}

// initError is an error that happened in init.
type initError struct {
	message string
	errno   syscall.Errno
}

func (e *initError) Error() string { return e.message }
func (e *initError) Unwrap() error { return e.errno }

// control is one end of the socket between a Sandbox and its init. A message
// is a length and a gob, which unlike JSON keeps arguments that are not UTF-8.
// Nothing is read ahead and no state is shared between messages, so init can
// exec between two of them. Any goroutine may send; one receives.
type control struct {
	fd int

	sending sync.Mutex
	closed  bool
}

const (
	controlFD   = 3 // in init
	lengthBytes = 4
	maxSentFDs  = 3
	maxMessage  = 64 << 20 // well above what the kernel takes as arguments
)

func (c *control) send(message any, fds ...int) error {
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
		data, rights = data[n:], nil
	}
	return nil
}

// receive decodes the next message. The caller owns the descriptors returned.
func (c *control) receive(message any) ([]int, error) {
	var length [lengthBytes]byte
	fds, err := c.fill(length[:], nil)
	if err == nil && binary.BigEndian.Uint32(length[:]) > maxMessage {
		err = unix.EMSGSIZE
	}
	if err == nil {
		body := make([]byte, binary.BigEndian.Uint32(length[:]))
		if fds, err = c.fill(body, fds); err == nil {
			err = gob.NewDecoder(bytes.NewReader(body)).Decode(message)
		}
	}
	if err != nil {
		closeFDs(fds...)
		return nil, err
	}
	return fds, nil
}

// fill reads all of data, and appends the descriptors that came with it to fds.
func (c *control) fill(data []byte, fds []int) ([]int, error) {
	rights := make([]byte, unix.CmsgSpace(4*maxSentFDs))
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

// hangUp tells the far end that no more will be sent. Any goroutine may call it.
func (c *control) hangUp() {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !c.closed {
		_ = unix.Shutdown(c.fd, unix.SHUT_WR)
	}
}

// close is for the receiving goroutine to call, once.
func (c *control) close() {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.closed = true
	closeFDs(c.fd)
}

func closeFDs(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
