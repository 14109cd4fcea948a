package sshserver

import (
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// A sessionChannel is one shell, command or SFTP session of the client's.
type sessionChannel struct {
	helper *helper
	client ssh.Channel
	// command gathers what the client asks for before the start.
	command protocol.SSHCommand
	// control is nil until a command has started.
	control *wire.Channel
	// streams is empty until a command or SFTP has started.
	streams []net.Conn
}

// serveSession returns when the channel is closed, and hangs up on a command that is still running then.
func serveSession(h *helper, asked ssh.NewChannel) {
	client, requests, err := asked.Accept()
	if err != nil {
		return
	}
	s := &sessionChannel{helper: h, client: client}
	for request := range requests {
		granted, then := s.answer(request)
		_ = request.Reply(granted, nil) // the client may have left
		if then != nil {
			go then()
		}
	}
	if s.control != nil {
		s.control.Close()
	}
	for _, stream := range s.streams {
		_ = stream.Close()
	}
}

// answer refuses all that it does not know, and so the agent and X11. then, if set, must follow the reply.
func (s *sessionChannel) answer(request *ssh.Request) (granted bool, then func()) {
	if len(s.streams) > 0 {
		return s.steer(request), nil
	}
	var text struct{ Value string }
	hasText := ssh.Unmarshal(request.Payload, &text) == nil
	switch {
	case request.Type == "env":
		return s.setVariable(request.Payload), nil
	case request.Type == "pty-req":
		return s.setTerminal(request.Payload), nil
	case request.Type == "window-change" && s.command.Terminal != nil:
		size, ok := parseSize(request.Payload)
		if ok {
			s.command.Terminal.Size = size
		}
		return ok, nil
	case request.Type == "shell":
		s.command.Shell = true
		then = s.startCommand()
	case request.Type == "exec" && hasText:
		s.command.Line = text.Value
		then = s.startCommand()
	case request.Type == "subsystem" && text.Value == "sftp":
		then = s.startSFTP()
	}
	return then != nil, then
}

// passedVariables, and those of the locale, describe the user's terminal. An ssh config may send
// others to every host, secrets among them, and counts on a server to take only those that it needs.
var passedVariables = []string{
	"LANG", "LANGUAGE", "TZ", "TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "GIT_PROTOCOL",
}

func (s *sessionChannel) setVariable(payload []byte) bool {
	var variable struct{ Name, Value string }
	if ssh.Unmarshal(payload, &variable) != nil {
		return false
	}
	if !slices.Contains(passedVariables, variable.Name) && !strings.HasPrefix(variable.Name, "LC_") {
		return false
	}
	s.command.Env = append(s.command.Env, variable.Name+"="+variable.Value)
	return true
}

func (s *sessionChannel) setTerminal(payload []byte) bool {
	var pty struct {
		Term                      string
		Cols, Rows, Width, Height uint32
		Modes                     []byte
	}
	if ssh.Unmarshal(payload, &pty) != nil {
		return false
	}
	s.command.Terminal = &protocol.SSHTerminal{Size: sizeOf(pty.Rows, pty.Cols), Modes: pty.Modes}
	if pty.Term != "" {
		s.command.Env = append(s.command.Env, "TERM="+pty.Term)
	}
	return true
}

func parseSize(payload []byte) (protocol.Size, bool) {
	var window struct{ Cols, Rows, Width, Height uint32 }
	err := ssh.Unmarshal(payload, &window)
	return sizeOf(window.Rows, window.Cols), err == nil
}

func sizeOf(rows, cols uint32) protocol.Size {
	return protocol.Size{Rows: uint16(min(rows, math.MaxUint16)), Cols: uint16(min(cols, math.MaxUint16))}
}

// steer passes on a request for a command that is running.
func (s *sessionChannel) steer(request *ssh.Request) bool {
	var control protocol.SSHControl
	var ok bool
	switch request.Type {
	case "window-change":
		control.Resize = new(protocol.Size)
		*control.Resize, ok = parseSize(request.Payload)
	case "signal":
		var signal struct{ Name string }
		ok = ssh.Unmarshal(request.Payload, &signal) == nil
		control.Signal = signal.Name
	case "eow@openssh.com":
		control.Broken = true
		ok = true
	}
	return ok && s.control != nil && wire.Send(s.control, control) == nil
}

// startCommand returns the function that sees the command through, or nil if the helper has gone.
func (s *sessionChannel) startCommand() func() {
	channels, err := s.helper.open(protocol.SSHRequest{Command: &s.command}, 2)
	if err != nil {
		return nil
	}
	control, data, stderr := channels[0], channels[1].Conn(), channels[2].Conn()
	s.control = control
	s.streams = []net.Conn{data, stderr}
	return func() {
		go feed(data, s.client)
		var outputs sync.WaitGroup
		outputs.Go(func() { _, _ = io.Copy(s.client, data) })
		outputs.Go(func() { _, _ = io.Copy(s.client.Stderr(), stderr) })
		outputs.Wait()
		// Only the helper's own word gives an exit status, so output that is cut short can never pass for success.
		s.finish(wire.Receive[protocol.SSHExit](control, maxReply))
	}
}

// startSFTP is startCommand for the subsystem.
func (s *sessionChannel) startSFTP() func() {
	channels, err := s.helper.open(protocol.SSHRequest{SFTP: true}, 0)
	if err != nil {
		return nil
	}
	data := channels[0].Conn()
	s.streams = []net.Conn{data}
	return func() {
		go feed(data, s.client)
		_, err := io.Copy(s.client, data)
		s.finish(protocol.SSHExit{}, err)
	}
}

// finish tells the client how its command has ended, unless err says that this is not known. The client may have left.
func (s *sessionChannel) finish(exit protocol.SSHExit, err error) {
	const unknownCode = 255
	isName := len(exit.Signal) <= 16 && strings.Trim(exit.Signal, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == ""
	switch {
	case err != nil && s.helper.isGone():
		return // the whole connection ends, once the user has been told why
	case err != nil:
	case exit.Signal != "" && isName:
		_, _ = s.client.SendRequest("exit-signal", false, ssh.Marshal(struct {
			Signal            string
			CoreDumped        bool
			Message, Language string
		}{Signal: exit.Signal, CoreDumped: exit.CoreDumped}))
	default:
		_, _ = s.client.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(min(uint(exit.Code), unknownCode))}))
	}
	_ = s.client.CloseWrite()
	_ = s.client.Close()
}
