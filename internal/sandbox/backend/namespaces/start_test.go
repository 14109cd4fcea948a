//go:build linux

package namespaces

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/testbed"
)

func TestCheck(t *testing.T) {
	testbed.Long(t)
	scratch := t.TempDir()
	must(t, Check(scratch))
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("%s was left behind", left[0].Name())
	}
}

func TestInside(t *testing.T) {
	if sandbox.Inside() {
		t.Error("true outside")
	}
	start(t, newConfig(t)).prints(probe("inside"), "true")
}

func TestAccount(t *testing.T) {
	config := newConfig(t)
	host, inside := Identity()
	const script = `touch new; stat -c %u:%g new; [ "$(id -un)" = "$USER" ]; getent hosts "$(uname -n)" >/dev/null; $SHELL -c :`
	start(t, config).prints(sh(script), fmt.Sprintf("%d:%d", inside.UID, inside.GID))
	var stat syscall.Stat_t
	must(t, syscall.Stat(config.Workspace+"/new", &stat))
	if got := (sandbox.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}); got != host {
		t.Errorf("a new file belongs to %v, want %v", got, host)
	}
}

func TestOddHomes(t *testing.T) {
	for _, home := range []string{"", "/", "/tmp", "/tmp/absent/home", "relative", "/usr", "/usr/absent", "/workspace/home", "/dev/null"} {
		t.Setenv("HOME", home)
		config := newConfig(t)
		start(t, config).prints(sh("touch ~/new /tmp/new"), "")
		if _, err := os.Stat(config.Home + "/new"); err != nil {
			t.Errorf("HOME=%s: %v", home, err)
		}
	}
}

func TestProgramOutlivesItsFile(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"private":  func(path string) error { return os.Chmod(path, 0o700) },
		"unlinked": os.Remove,
		"replaced": func(path string) error {
			must(t, os.WriteFile(path+".new", []byte("#!/bin/false\n"), 0o755))
			return os.Rename(path+".new", path)
		},
	} {
		program := copyOfSelf(t, t.TempDir(), 0o755)
		cmd := hostCommand(t, program, protocol.Program+" inside")
		var out strings.Builder
		cmd.Stdout = &out
		proceed, err := cmd.StdinPipe()
		must(t, err)
		umask := syscall.Umask(0o077)
		err = cmd.Start()
		syscall.Umask(umask)
		must(t, err)
		must(t, change(program))
		must(t, proceed.Close())
		if err := cmd.Wait(); err != nil || out.String() != "true\n" {
			t.Errorf("%s: got %q, %v", name, &out, err)
		}
	}
}

func TestBadConfigs(t *testing.T) {
	for name, spoil := range map[string]func(*sandbox.Config){
		"no workspace":   func(c *sandbox.Config) { c.Workspace = "" },
		"missing source": func(c *sandbox.Config) { c.ReadOnly = []sandbox.Bind{{Source: "/absent", Target: "/.ferry/x"}} },
		"stray target":   func(c *sandbox.Config) { c.ReadOnly = []sandbox.Bind{{Source: "/usr", Target: "/.ferry/../x"}} },
	} {
		config := newConfig(t)
		spoil(&config)
		if _, err := startUnlimited(config); err == nil || fault.From(err, 0).Code != fault.Uncontained {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRemedy(t *testing.T) {
	atClone := func(errno syscall.Errno) error { return fmt.Errorf("%w: %w", errNamespaces, errno) }
	atMount := func(errno syscall.Errno) error { return control.ReportOn(0, errno).Err() }
	for _, c := range []struct {
		err                  error
		setting, value, want string
	}{
		{atClone(syscall.ENOSPC), "max_user_namespaces", "0", "user.max_user_namespaces="},
		{atClone(syscall.ENOSPC), "max_net_namespaces", "0", "user.max_net_namespaces="},
		{atClone(syscall.EPERM), "unprivileged_userns_clone", "0", "unprivileged_userns_clone=1"},
		{atClone(syscall.EPERM), "status", "Seccomp:\t2", "seccomp=unconfined"},
		{atClone(syscall.EACCES), "apparmor_restrict_unprivileged_userns", "1", "apparmor_restrict_unprivileged_userns=0"},
		{atMount(syscall.EACCES), "apparmor_restrict_unprivileged_userns", "1", "apparmor_restrict_unprivileged_userns=0"},
		{atMount(syscall.ENOSPC), "", "", "free some space"},
		{atMount(syscall.ENOSYS), "", "", "Linux 5.12"},
		{atMount(syscall.EROFS), "", "", "--sync"},
	} {
		got := remedy(c.err, func(path string) string {
			if strings.HasSuffix(path, "/"+c.setting) {
				return c.value
			}
			return ""
		})
		if !strings.Contains(got, c.want) {
			t.Errorf("%v with %s=%s: got %q, want %q in it", c.err, c.setting, c.value, got, c.want)
		}
	}
}

func TestSpareID(t *testing.T) {
	for want, ranges := range map[int]idRanges{
		spareID: {{0, 1<<32 - 1}}, sandbox.SpareShortID: {{0, 1}, {1, 65536}}, 999: {{0, 1000}}, 0: {{0, 1}},
	} {
		if got := ranges.spare(); got != want {
			t.Errorf("%v: got %d, want %d", ranges, got, want)
		}
	}
}

func TestSwapIDs(t *testing.T) {
	ids := func(inside, host, size int) syscall.SysProcIDMap {
		return syscall.SysProcIDMap{ContainerID: inside, HostID: host, Size: size}
	}
	for host, want := range map[int][]syscall.SysProcIDMap{
		7: {ids(3, 7, 1), ids(7, 3, 1), ids(0, 0, 3), ids(4, 4, 3), ids(8, 8, 2)},
		3: {ids(3, 3, 1), ids(0, 0, 3), ids(4, 4, 6)},
	} {
		if got := (idRanges{{0, 10}}).swap(3, host); !slices.Equal(got, want) {
			t.Errorf("3 for %d: got %v, want %v", host, got, want)
		}
	}
}
