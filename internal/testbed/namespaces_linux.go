package testbed

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
)

// UserNamespaces ends a test by Missing where the kernel forbids what the built-in sandbox is made of.
func UserNamespaces(t testing.TB) {
	t.Helper()
	if err := tryUserNamespace(); err != nil {
		Missing(t, "user namespaces ("+err.Error()+")")
	}
}

var tryUserNamespace = sync.OnceValue(func() error {
	probe := exec.Command("/bin/sh", "-c", ":")
	probe.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	return probe.Run()
})
