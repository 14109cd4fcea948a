package protocol

import "time"

// The SSH server is at home. For each of its connections it starts Program as one job, with
// SSHHelperVerb, and that job's stdin and stdout carry a wire.Session. Home opens every channel,
// and sends an SSHRequest first. What follows depends on the request:
//
//	empty     ← TunnelReply
//	Dial      ← TunnelReply, then the connection's bytes both ways
//	SFTP      the protocol's bytes both ways
//	Command   → SSHControl …   ← SSHExit
//
// For a Command, home opens two more channels before any other. The first carries stdin and
// stdout, and the second stderr. To close the command's own channel is to hang up on it.

// SSHHelperVerb is the verb of Program that does an SSH connection's work in the sandbox.
const SSHHelperVerb = "ssh-helper"

// SSHSilence is how long the helper waits for a home that says nothing, before it hangs up on its commands.
const SSHSilence = time.Minute

// An SSHRequest is one of its fields, or none to ask whether the helper is there.
type SSHRequest struct {
	Command *SSHCommand
	Dial    *SSHAddress
	SFTP    bool
}

// SSHAddress is a socket in the sandbox, as net.Dial takes it.
type SSHAddress struct{ Network, Address string }

// SSHCommand is what the sandbox's shell is to do.
type SSHCommand struct {
	// Shell starts the shell itself. Otherwise the shell runs Line.
	Shell bool
	Line  string
	Env   []string
	// Terminal is nil for a command with pipes.
	Terminal *SSHTerminal
}

// SSHTerminal describes a pty.
type SSHTerminal struct {
	Size Size
	// Modes are encoded as in section 8 of RFC 4254.
	Modes []byte
}

// SSHControl is something that an SSH client asks of a running command.
type SSHControl struct {
	Resize *Size
	// Signal is a name without "SIG".
	Signal string
	// Broken says that nobody reads stdout any more.
	Broken bool
}

// SSHExit is how a command has ended: by Signal, which is a name without "SIG", or else with Code.
type SSHExit struct {
	Code       int
	Signal     string
	CoreDumped bool
}
