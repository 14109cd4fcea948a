//go:build linux

// Package sshbed starts real SSH nodes for tests and benchmarks. It needs root.
//
// Each node is an OpenSSH server in network, mount and pid namespaces of its
// own, with no route out. Its accounts exist only in there, so the machine is
// left as it was, and all its processes end with it, or with the caller.
package sshbed

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/state"
)

// Every node has two unprivileged accounts, which take the same key.
const (
	User      = "dev"
	UID       = 54400
	OtherUser = "colleague"
	OtherUID  = 54401
)

const sshdPath = "/usr/sbin/sshd"

// Options describe a node. The zero value is an ordinary one.
type Options struct {
	// Shell is the path of the accounts' login shell. The default is /bin/sh.
	Shell string
	// NoexecHome mounts User's home so that no program runs from it.
	NoexecHome bool
	// Config is more lines for sshd_config. They beat the package's own.
	Config string
}

// A Node is a running server. Its Relay is the only way in.
type Node struct {
	*Relay
	// Home is User's home, and OtherHome is OtherUser's. The paths hold inside and out.
	Home, OtherHome string
	// Identity is the private key that logs in. KnownHosts lists the host key
	// under the relay's address, and under the server's own, 127.0.0.1:22.
	Identity, KnownHosts string

	dir     string
	options Options
	server  atomic.Pointer[server]
}

// Check says what keeps nodes from starting on this machine.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("root")
	}
	for _, program := range []string{sshdPath, "ssh", "ssh-keygen", "ip", "mount"} {
		if _, err := exec.LookPath(program); err != nil {
			return errors.New(program)
		}
	}
	return nil
}

// Start returns a node that is ready for connections.
func Start(options Options) (*Node, error) {
	if err := Check(); err != nil {
		return nil, fmt.Errorf("an SSH node needs %w", err)
	}
	dir, err := os.MkdirTemp("", "sshbed")
	if err != nil {
		return nil, err
	}
	n := &Node{
		Home: filepath.Join(dir, User), OtherHome: filepath.Join(dir, OtherUser),
		Identity: filepath.Join(dir, "identity"), KnownHosts: filepath.Join(dir, "known_hosts"),
		dir: dir, options: options,
	}
	if n.Relay, err = NewRelay(n.dial); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if err = n.writeFiles(); err == nil {
		err = n.boot()
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// SSHConfig returns a Host block for ssh_config that logs in as User.
func (n *Node) SSHConfig(alias string) string {
	return fmt.Sprintf("Host %s\n HostName 127.0.0.1\n Port %d\n User %s\n IdentityFile %s\n IdentitiesOnly yes\n UserKnownHostsFile %s\n",
		alias, n.Port(), User, n.Identity, n.KnownHosts)
}

// Log is what the server has logged so far: a line for each login and session.
func (n *Node) Log() string {
	content, _ := os.ReadFile(filepath.Join(n.dir, "log")) // no file is no lines
	return string(content)
}

// Pids lists the node's processes, by their ids in the caller's namespace.
func (n *Node) Pids() []int {
	var pids []int
	var walk func(pid int)
	walk = func(pid int) {
		pids = append(pids, pid)
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
		for _, thread := range threads {
			children, _ := os.ReadFile(thread) // it may have ended since
			for field := range strings.FieldsSeq(string(children)) {
				if _, err := fmt.Sscan(field, &pid); err == nil {
					walk(pid)
				}
			}
		}
	}
	walk(n.server.Load().cmd.Process.Pid)
	return pids
}

// Reboot kills all the node's processes at once and starts the server again.
// Files, keys and the address stay, and the kernel seems to have a new boot id.
func (n *Node) Reboot() error {
	n.server.Load().stop()
	n.Cut()
	if err := os.WriteFile(filepath.Join(n.dir, "boot_id"), []byte(rand.Text()+"\n"), 0o644); err != nil {
		return err
	}
	return n.boot()
}

// Close ends the node and removes its files.
func (n *Node) Close() error {
	n.Stop()
	if s := n.server.Load(); s != nil {
		s.stop()
	}
	return state.RemoveAll(n.dir)
}

func (n *Node) writeFiles() error {
	public := map[string]string{}
	for _, name := range []string{"identity", "host_key"} {
		path := filepath.Join(n.dir, name)
		if out, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path).CombinedOutput(); err != nil {
			return fmt.Errorf("ssh-keygen: %w: %s", err, out)
		}
		content, err := os.ReadFile(path + ".pub")
		if err != nil {
			return err
		}
		public[name] = string(content)
	}
	passwd := "root:*:0:0::/nonexistent:/bin/false\nsshd:*:54399:65534::/run/sshd:/bin/false\n" +
		"nobody:*:65534:65534::/nonexistent:/bin/false\n"
	group := "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n"
	err := os.Chmod(n.dir, 0o755)
	for name, uid := range map[string]int{User: UID, OtherUser: OtherUID} {
		home := filepath.Join(n.dir, name)
		passwd += fmt.Sprintf("%s:*:%d:%d::%s:%s\n", name, uid, uid, home, cmp.Or(n.options.Shell, "/bin/sh"))
		group += fmt.Sprintf("%s:x:%d:\n", name, uid)
		err = errors.Join(err, os.Mkdir(home, 0o755), os.Chown(home, uid, uid))
	}
	for name, content := range map[string]string{
		"passwd": passwd, "group": group, "subids": User + ":4000000:65536\n",
		"known_hosts": fmt.Sprintf("[127.0.0.1]:%d,127.0.0.1 %s", n.Port(), public["host_key"]),
		// The default key exchange costs ten times the processor time of this one.
		"sshd_config": n.options.Config + "\nListenAddress 127.0.0.1:22\nPidFile none\nUsePAM no\nStrictModes no\nLogLevel VERBOSE\n" +
			"PasswordAuthentication no\nKbdInteractiveAuthentication no\nKexAlgorithms curve25519-sha256\n" +
			"HostKey " + n.dir + "/host_key\nAuthorizedKeysFile " + n.Identity + ".pub\n",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(n.dir, name), []byte(content), 0o644))
	}
	return err
}

// bootScript becomes sshd, as process 1. The end of stdin means that the caller died.
const bootScript = `
mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs -o mode=755 run /run
mkdir /run/sshd /run/proc
# A sandbox may mount /proc only while one with nothing mounted over it exists.
mount -t proc proc /run/proc
if test -e boot_id; then mount --bind boot_id /proc/sys/kernel/random/boot_id; fi
mount --bind passwd /etc/passwd
mount --bind group /etc/group
for ids in /etc/subuid /etc/subgid; do if test -e $ids; then mount --bind subids $ids; fi; done
if test -n "$1"; then mount --bind "$1" "$1"; mount -o remount,bind,noexec "$1"; fi
ip link set lo up
exec 3<&0
(read -r _ <&3 || kill 1) &
exec ` + sshdPath + ` -D -e -f "$PWD/sshd_config" 3<&-`

// A server is one life of a node, from boot to stop.
type server struct {
	cmd *exec.Cmd
	// lifeline is kept from the garbage collector, which would close it.
	lifeline io.Closer
	exited   chan struct{}
}

// stop returns when no process is left: the kernel ends them with process 1.
func (s *server) stop() {
	_ = s.cmd.Process.Kill()
	<-s.exited
}

func (n *Node) boot() error {
	log, err := os.OpenFile(filepath.Join(n.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	const listening = "Server listening on"
	boots, noexec := strings.Count(n.Log(), listening), ""
	if n.options.NoexecHome {
		noexec = n.Home
	}
	s := &server{cmd: exec.Command("/bin/sh", "-ec", bootScript, "sh", noexec), exited: make(chan struct{})}
	s.cmd.Dir = n.dir
	s.cmd.Stderr = log
	s.cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID}
	if s.lifeline, err = s.cmd.StdinPipe(); err != nil {
		return err
	}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	n.server.Store(s)
	for deadline := time.After(time.Minute); strings.Count(n.Log(), listening) == boots; {
		select {
		case <-s.exited:
			return fmt.Errorf("sshd ended: %s", n.Log())
		case <-deadline:
			return fmt.Errorf("sshd does not listen: %s", n.Log())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

func (n *Node) dial() (net.Conn, error) {
	s := n.server.Load()
	if s == nil {
		return nil, errors.New("the node has not booted")
	}
	return DialInside(s.cmd.Process.Pid, s.exited, 22)
}

// DialInside connects to a port on the loopback of a process's network
// namespace, unless exited is closed. A socket stays in the namespace it was made in.
func DialInside(pid int, exited <-chan struct{}, port int) (net.Conn, error) {
	inside, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return nil, err
	}
	defer inside.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer outside.Close()
	// The id of a server that has ended may be another process's by now.
	select {
	case <-exited:
		return nil, errors.New("the node is down")
	default:
	}
	if err := unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, err
	}
	defer func() {
		if err := unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Sprint("a thread cannot leave a node's network: ", err))
		}
	}()
	return net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
}
