package ssh

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
)

// A client makes one Dial, which may take several runs of ssh.
type client struct {
	*transport.Env
	config.Node
	// wasUp says that there has been a connection, so a failure may be only its end.
	wasUp bool
	// oldClient says that ssh refuses recentOptions.
	oldClient bool
	// unshared asks for a connection of its own. Only then does ssh pass on what a ProxyCommand or a jump host prints.
	unshared bool
}

// recentOptions undo settings that would leave the stream with no command or no
// input. OpenSSH knows them since 8.7, so before that no config can have them.
var recentOptions = []string{"StdinNull=no", "SessionType=default", "ForkAfterAuthentication=no"}

// key names the connection: two nodes with the same key can share one.
func (c *client) key() string { return state.Key(c.StateDir, c.SSH, c.Identity, c.SSHConfig)[:16] }

// statePath returns the path of a file or lock that home keeps for the connection.
func (c *client) statePath(name string) string {
	return filepath.Join(c.StateDir, "ssh", c.key(), name)
}

// knownHosts is where host keys go for a node that reads no ssh config.
func (c *client) knownHosts() string { return filepath.Join(c.StateDir, "known_hosts") }

// command prepares ssh to run script. Options on the command line beat the
// user's config, so these hold whatever it says.
func (c *client) command(controlPath, script string) (*exec.Cmd, error) {
	user, host, port, err := config.ParseDestination(c.SSH)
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
		"ConnectTimeout=8", "ServerAliveInterval=5", "ServerAliveCountMax=4", "LogLevel=INFO")
	if c.unshared {
		option("ControlPath=none", "ControlPersist=no")
	} else {
		option("ControlMaster=auto", "ControlPersist=300", "ControlPath="+quoteOption(controlPath))
	}
	if !c.oldClient {
		option(recentOptions...)
	}
	if c.SSHConfig == "none" {
		// New keys go to the first file, and a changed one is refused by either.
		args = append(args, "-F", os.DevNull)
		option("StrictHostKeyChecking=accept-new", "UserKnownHostsFile="+quoteOption(c.knownHosts())+" ~/.ssh/known_hosts")
	} else if c.SSHConfig != "" {
		args = append(args, "-F", c.SSHConfig)
	}
	if c.Identity != "" {
		// The public half is enough for a key that an agent holds.
		if err := unix.Access(c.Identity, unix.R_OK); err != nil && !state.Exists(c.Identity+".pub") {
			return nil, fault.New(fault.Credential, "its key, %q, cannot be read: %w", c.Identity, err).
				WithHint("mend `identity` for the node")
		}
		option("IdentityFile="+quoteOption(c.Identity), "IdentitiesOnly=yes")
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

// A greeter opens the talk with a script, and returns what follows its marker.
type greeter func(context.Context, *transport.Conn) (string, error)

// run starts script on the node and calls greet on the stream.
func (c *client) run(ctx context.Context, script string, greet greeter) (*transport.Conn, string, error) {
	const tries = 4
	for try := 1; ; try++ {
		conn, word, err := c.runOnce(ctx, script, greet)
		if said(err, "command-line: line 0: Bad configuration option", "command-line line 0: Bad configuration option") && !c.oldClient {
			c.oldClient = true
			continue
		}
		// ssh calls the far end of a ProxyCommand or a jump host UNKNOWN.
		if said(err, "UNKNOWN port") && !c.unshared {
			c.unshared = true
			continue
		}
		// sshd drops some connections unanswered while many are logging in.
		if try >= tries || !said(err, "kex_exchange_identification", "Connection closed by", "Connection reset by") {
			return conn, word, c.advise(err)
		}
		select {
		case <-ctx.Done():
			return nil, "", context.Cause(ctx)
		case <-time.After(rand.N(time.Duration(try) * 300 * time.Millisecond)):
		}
	}
}

// said reports whether err is a complaint of ssh's that holds one of phrases.
func said(err error, phrases ...string) bool {
	unreachable, ok := errors.AsType[*transport.Unreachable](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(unreachable.All, phrase) })
}

func (c *client) runOnce(ctx context.Context, script string, greet greeter) (*transport.Conn, string, error) {
	lane, err := c.takeLane()
	if err != nil {
		return nil, "", err
	}
	defer func() { lane.place.Release() }()
	defer c.lockOpening(ctx, lane).Release()
	c.wasUp = c.wasUp || state.Exists(lane.socket)
	cmd, err := c.command(lane.socket, script)
	if err != nil {
		return nil, "", err
	}
	conn, err := transport.Peer{Node: c.Node}.Start(cmd)
	if err != nil {
		return nil, "", err
	}
	conn.AtClose(lane.place.Release)
	lane.place = nil
	defer c.showPrompts(conn)()
	word, err := greet(ctx, conn)
	if word == "" {
		err = withCause(ctx, conn, err)
	}
	c.wasUp = c.wasUp || word != ""
	return conn, word, err
}

// advise adds to ssh's complaint what to do about it.
func (c *client) advise(err error) error {
	unreachable, ok := errors.AsType[*transport.Unreachable](err)
	if !ok {
		return err
	}
	hint := "check that `ssh ssh://" + strings.TrimPrefix(c.SSH, scheme) +
		"` works without asking anything, with the node's identity and ssh_config if it has any"
	switch all := unreachable.All; {
	case strings.Contains(all, "HOST IDENTIFICATION HAS CHANGED"):
		return fault.New(fault.NoNode, "its host key has changed: %w", err).
			WithHint("if you expected that, remove the old key with `ssh-keygen -R` from the file that `ssh` names, or from %s",
				c.knownHosts())
	case strings.Contains(all, "Host key verification failed"):
		hint = "connect once with ssh, to check and accept its host key"
	case strings.Contains(all, protocol.NodeName+"-") && strings.Contains(all, "Permission denied"):
		hint = dirHint // not every shell's `test -x` knows of noexec
	case strings.Contains(all, "Permission denied ("):
		hint = "ferry cannot ask for a password: load your key with ssh-add, or set `identity` for the node"
	}
	return fault.New(fault.NoNode, "%w", err).WithHint("%s", hint)
}
