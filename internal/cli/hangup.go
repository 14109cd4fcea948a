package cli

import (
	"io"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
)

// A hangUp notices that the user's terminal has closed. The streams may fail
// before SIGHUP arrives, and the command must not take that for the end of its
// input or for a broken pipe, so the streams go through here.
type hangUp struct {
	// terminals are those of the standard streams that were a terminal at the start.
	terminals []*os.File
	// ignored says that the user wants ferry to carry on, as under nohup.
	ignored  bool
	happened atomic.Bool
	detach   func()
}

// watchForHangUp calls detach, perhaps more than once, when the terminal closes or SIGHUP arrives.
func watchForHangUp(detach func()) *hangUp {
	h := &hangUp{ignored: signal.Ignored(syscall.SIGHUP), detach: detach}
	for _, file := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if isTerminal(file) {
			h.terminals = append(h.terminals, file)
		}
	}
	if !h.ignored {
		arrived := make(chan os.Signal, 1)
		signal.Notify(arrived, syscall.SIGHUP)
		go func() {
			<-arrived
			h.happen()
		}()
	}
	return h
}

func (h *hangUp) happen() {
	h.happened.Store(true)
	h.detach()
}

// explains reports whether the hang-up is why file has ended or failed, and if so detaches.
// It is also why a pipe does, since the program at the other end gets SIGHUP too.
func (h *hangUp) explains(file *os.File) bool {
	// A terminal that has closed answers no question, so it no longer passes for one.
	closed := slices.ContainsFunc(h.terminals, func(terminal *os.File) bool { return !isTerminal(terminal) })
	if h.ignored {
		return closed && slices.Contains(h.terminals, file)
	}
	if closed {
		h.happen()
	}
	return h.happened.Load()
}

// A guardedStream is a standard stream that neither ends nor fails at a hang-up.
type guardedStream struct {
	file   *os.File
	hangUp *hangUp
}

func (h *hangUp) guard(file *os.File) io.ReadWriter { return guardedStream{file, h} }

// Read never returns once the terminal has closed.
func (s guardedStream) Read(p []byte) (int, error) {
	n, err := s.file.Read(p)
	if err != nil && s.hangUp.explains(s.file) {
		select {}
	}
	return n, err
}

// Write drops what a closed terminal cannot show. The run's log has it.
func (s guardedStream) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	if err != nil && s.hangUp.explains(s.file) {
		return len(p), nil
	}
	return n, err
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
