//go:build linux

package sys

import (
	"os"
	"syscall"
)

// ClaimName takes the name of an abstract socket, which starts with "@", or fails with syscall.EADDRINUSE. That is
// atomic, every user of the machine sees it, and the kernel frees the name when the file's last holder dies.
func ClaimName(name string) (*os.File, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Bind(fd, &syscall.SockaddrUnix{Name: name}); err != nil {
		_ = syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
