//go:build linux

package sys

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// CloseFDs closes descriptors through which nothing was written, so that no error matters.
func CloseFDs(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// SocketIn returns the address of a socket in an open folder. It is short enough however long the folder's path is.
func SocketIn(folder int, name string) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder, name)}
}

// ReadSetting returns the trimmed text of a file in /proc or /sys, or "" if it cannot be read.
func ReadSetting(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// OwnProgram is the running program, even after its file has been replaced or removed.
const OwnProgram = "/proc/self/exe"
