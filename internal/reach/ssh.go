package reach

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

const (
	// sessionsPerLane stays under sshd's default of ten sessions a connection,
	// with room for some that are still closing.
	sessionsPerLane = 7
	// answerDeadline bounds connecting, logging in and the far shell's start-up.
	answerDeadline = 30 * time.Second
)

// sshNode is a node that the system's ssh reaches.
type sshNode struct {
	*Dialer
	config.Node
	// wasUp says that there has been a connection, so a failure may be only its end.
	wasUp bool
	// oldClient says that ssh refuses recentOptions.
	oldClient bool
}

// recentOptions undo settings that would leave the stream with no command or no
// input. OpenSSH knows them since 8.7, so before that no config can have them.
var recentOptions = []string{"StdinNull=no", "SessionType=default", "ForkAfterAuthentication=no"}

// key names the connection: two nodes with the same key can share one.
func (n *sshNode) key() string { return state.Key(n.StateDir, n.SSH, n.Identity, n.SSHConfig)[:16] }

func (n *sshNode) memory(name string) string { return filepath.Join(n.StateDir, "ssh", n.key(), name) }

// command prepares ssh to run script. Options on the command line beat the
// user's config, so these hold whatever it says.
func (n *sshNode) command(controlPath, script string) (*exec.Cmd, error) {
	user, host, port, err := config.ParseDestination(n.SSH)
	if err != nil {
		return nil, err
	}
	args := []string{"-T", "-a", "-x", "-e", "none"}
	option := func(settings ...string) {
		for _, setting := range settings {
			args = append(args, "-o", setting)
		}
	}
	// Below INFO, ssh does not say that a connection was closed or timed out.
	option("BatchMode=yes", "ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no", "Tunnel=no", "Compression=no",
		"ConnectTimeout=8", "ServerAliveInterval=5", "ServerAliveCountMax=4", "LogLevel=INFO",
		"ControlMaster=auto", "ControlPersist=300", "ControlPath="+quoteOption(controlPath))
	if !n.oldClient {
		option(recentOptions...)
	}
	if n.SSHConfig == "none" {
		// New keys go to the first file, and a changed one is refused by either.
		args = append(args, "-F", os.DevNull)
		option("StrictHostKeyChecking=accept-new", "UserKnownHostsFile="+quoteOption(filepath.Join(n.StateDir, "known_hosts"))+" ~/.ssh/known_hosts")
	} else if n.SSHConfig != "" {
		args = append(args, "-F", n.SSHConfig)
	}
	if n.Identity != "" {
		// The public half is enough for a key that an agent holds.
		if err := unix.Access(n.Identity, unix.R_OK); err != nil && !state.Exists(n.Identity+".pub") {
			return nil, fault.New(fault.Credential, "its key, %q, cannot be read: %w", n.Identity, err).WithHint("mend `identity` for the node")
		}
		option("IdentityFile="+quoteOption(n.Identity), "IdentitiesOnly=yes")
	}
	if user != "" {
		args = append(args, "-l", user)
	}
	if port != 0 {
		args = append(args, "-p", strconv.Itoa(port))
	}
	cmd := exec.Command("ssh", append(args, "--", host, "exec sh -c '"+script+"'")...)
	if errors.Is(cmd.Err, exec.ErrNotFound) {
		return nil, fault.New(fault.NoNode, "ssh is not on PATH").WithHint("install OpenSSH's client")
	}
	// Options do not reach the ssh for a jump host, which must not open a dialog either.
	cmd.Env = append(cmd.Environ(), "SSH_ASKPASS_REQUIRE=never")
	return cmd, nil
}

// quoteOption keeps ssh from splitting a path or expanding tokens in it.
func quoteOption(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(path) + `"`
}

// socketDir returns a private folder whose path leaves room for a socket's name.
func (n *sshNode) socketDir() (string, error) {
	// An address holds 104 bytes on macOS, and ssh adds 17 to the name for a moment.
	if dir := filepath.Join(n.StateDir, "ssh"); len(dir) <= 60 && !strings.Contains(dir, "$") {
		return dir, nil
	}
	dir := fmt.Sprint("/tmp/ferry-ssh-", os.Geteuid())
	_ = os.Mkdir(dir, 0o700) // what matters is checked next
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		err = fault.New(fault.NoNode, "%s is not a private folder of yours", dir).WithHint("remove it, or set FERRY_HOME to a shorter path")
	}
	return dir, err
}

// socketName changes with the ssh config, in which an alias may lead elsewhere now.
func (n *sshNode) socketName() string {
	file := n.SSHConfig
	if file == "" {
		file = os.Getenv("HOME") + "/.ssh/config"
	}
	if info, err := os.Stat(file); err == nil && file != "none" {
		return state.Key(n.key(), fmt.Sprint(info.Size(), info.ModTime().UnixNano()))[:16]
	}
	return n.key()
}

// A lane is one shared connection. Many runs at once spread over several.
type lane struct {
	socket string
	// place is held for as long as the session lasts.
	place *state.Lock
}

func (n *sshNode) takeLane() (lane, error) {
	dir, err := n.socketDir()
	for place := 0; err == nil; place++ {
		path := n.memory(fmt.Sprint("place-", place))
		if err = os.MkdirAll(path, 0o700); err != nil {
			break
		}
		lock, lockErr := state.TryLock(path, state.Exclusive)
		if !errors.Is(lockErr, state.ErrBusy) {
			return lane{filepath.Join(dir, fmt.Sprint(n.socketName(), "-", place/sessionsPerLane)), lock}, lockErr
		}
	}
	return lane{}, err
}

// run starts script on the node and calls greet on the stream.
func (n *sshNode) run(ctx context.Context, script string, greet func(context.Context, *Conn) (string, error)) (*Conn, string, error) {
	const tries = 4
	for try := 1; ; try++ {
		conn, word, err := n.runOnce(ctx, script, greet)
		if said(err, "command-line: line 0: Bad configuration option", "command-line line 0: Bad configuration option") && !n.oldClient {
			n.oldClient = true
			continue
		}
		// sshd drops some connections unanswered while many are logging in.
		if try >= tries || !said(err, "kex_exchange_identification", "Connection closed by", "Connection reset by") {
			return conn, word, n.advise(err)
		}
		select {
		case <-ctx.Done():
			return nil, "", context.Cause(ctx)
		case <-time.After(rand.N(time.Duration(try) * 300 * time.Millisecond)):
		}
	}
}

// said reports whether err is a complaint that holds one of phrases.
func said(err error, phrases ...string) bool {
	unreachable, ok := errors.AsType[*Unreachable](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(unreachable.All, phrase) })
}

func (n *sshNode) runOnce(ctx context.Context, script string, greet func(context.Context, *Conn) (string, error)) (*Conn, string, error) {
	lane, err := n.takeLane()
	if err != nil {
		return nil, "", err
	}
	defer func() { lane.place.Release() }()
	// Of many that arrive together, one makes the connection and the others share
	// it. They do not wait for long, or a dead node would cost each its turn.
	if !state.Exists(lane.socket) {
		waiting, cancel := context.WithTimeout(ctx, 5*time.Second)
		opening, _ := state.Acquire(waiting, n.memory("open-"+filepath.Base(lane.socket)), state.Exclusive)
		defer opening.Release()
		if cancel(); state.Exists(lane.socket) {
			opening.Release()
		}
	}
	n.wasUp = n.wasUp || state.Exists(lane.socket)
	cmd, err := n.command(lane.socket, script)
	if err != nil {
		return nil, "", err
	}
	conn, err := start(n.Node, cmd)
	if err != nil {
		return nil, "", err
	}
	conn.release, lane.place = lane.place.Release, nil
	word, err := greet(ctx, conn)
	n.wasUp = n.wasUp || word != ""
	return conn, word, err
}

// advise adds to ssh's complaint what to do about it.
func (n *sshNode) advise(err error) error {
	unreachable, ok := errors.AsType[*Unreachable](err)
	if !ok {
		return err
	}
	hint := "check that `ssh ssh://" + strings.TrimPrefix(n.SSH, "ssh://") + "` works without asking anything, with the node's identity and ssh_config if it has any"
	switch all := unreachable.All; {
	case strings.Contains(all, "HOST IDENTIFICATION HAS CHANGED"):
		return fault.New(fault.NoNode, "its host key has changed: %w", err).
			WithHint("if you expected that, remove the old key with `ssh-keygen -R` from the file that `ssh` names, or from %s", filepath.Join(n.StateDir, "known_hosts"))
	case strings.Contains(all, "Host key verification failed"):
		hint = "connect once with ssh, to check and accept its host key"
	case strings.Contains(all, protocol.NodeName+"-") && strings.Contains(all, "Permission denied"):
		hint = dirHint // not every shell's `test -x` knows of noexec
	case strings.Contains(all, "Permission denied ("):
		hint = "ferry cannot ask for a password: load your key with ssh-add, or set `identity` for the node"
	}
	return fault.New(fault.NoNode, "%w", err).WithHint("%s", hint)
}
