//go:build linux

package runfolder

import (
	"errors"
	"fmt"
	"net"
	"os"
)

// withSocket gives use a name for the socket that fits a socket address,
// however long the folder's path is.
func (f Folder) withSocket(use func(*net.UnixAddr) error) error {
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd())}), dir.Close())
}

// Listen opens the socket at which clients reach the supervisor.
func (f Folder) Listen() (listener *net.UnixListener, err error) {
	_ = os.Remove(f.Path("socket"))
	err = f.withSocket(func(address *net.UnixAddr) error {
		if listener, err = net.ListenUnix("unix", address); err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return err
	})
	return listener, err
}

// Dial connects to the run's supervisor, if it is alive.
func (f Folder) Dial() (conn *net.UnixConn, err error) {
	err = f.withSocket(func(address *net.UnixAddr) error {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}
