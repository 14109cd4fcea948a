//go:build linux

package sandbox

import (
	"fmt"
	"sync"
)

// serviceLog is where an image's entrypoint prints, inside.
const serviceLog = "/tmp/ferry-entrypoint.log"

// A service is an image's entrypoint. It starts with the first command rather
// than with the sandbox, so that it finds the files in place and has that
// command's variables, the proxy's among them. A nil service does nothing.
type service struct {
	request

	mu      sync.Mutex
	started bool
}

func (v *service) ensure(s *Sandbox, env []string) error {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.started {
		return nil
	}
	req := v.request
	req.Env = env
	if _, err := s.ask(req, nil); err != nil {
		return fmt.Errorf("starting the image's entrypoint: %w", err)
	}
	v.started = true
	return nil
}

func (v *service) forget() {
	if v != nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.started = false
	}
}
