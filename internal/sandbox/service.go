//go:build linux

package sandbox

import (
	"fmt"
	"sync"
)

// service is the state of Setup.Service. That starts with the first command rather than with the sandbox,
// so that it finds the files in place and has that command's variables, the proxy's among them.
type service struct {
	mu      sync.Mutex
	started bool
}

// startService starts the service with env, if there is one and it has not been started.
func (s *Sandbox) startService(env []string) error {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	if s.setup.Service == nil || s.service.started {
		return nil
	}
	req := *s.setup.Service
	req.Env = env
	if _, err := s.ask(req, nil); err != nil {
		return fmt.Errorf("starting the image's entrypoint: %w", err)
	}
	s.service.started = true
	return nil
}

// forget has the next command start the service again.
func (v *service) forget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.started = false
}
