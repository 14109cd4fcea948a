//go:build linux

package services

import (
	"context"
	"fmt"
	"time"

	"github.com/ferry/ferry/internal/fault"
)

// becomeHealthy returns when the service has passed its check, or has had all the time that an engine would give it.
func (s *service) becomeHealthy(ctx context.Context) (err error) {
	defer func() { s.healthy.settle(err) }()
	check := s.Health.Over(s.box.Image.Health)
	args := check.Args()
	if args == nil {
		return nil
	}
	began := time.Now()
	allowed := check.Allowed()
	for tries := 1; ; tries++ {
		var said log
		if s.passes(ctx, args, check.Timeout, &said) {
			return nil
		}
		waited := time.Since(began)
		if waited > allowed && tries >= check.Retries && !s.hasCompleted() {
			const text = "the service %s is not healthy after %v%s%s"
			return fault.New(fault.Uncontained, text, s.Name, allowed, s.log.quote(), said.quoteAs("; its check said")).
				WithHint("the command has not started; mend the service, or give its healthcheck a longer start_period")
		}
		// The check runs more often than its interval says, since a run should not wait for a service that is ready.
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.completed.settled:
			return s.completed.err
		case <-time.After(min(check.Interval, 100*time.Millisecond+waited/8, 2*time.Second)):
		}
	}
}

func (s *service) hasCompleted() bool {
	select {
	case <-s.completed.settled:
		return true
	default:
		return false
	}
}

// passes runs the check once.
func (s *service) passes(ctx context.Context, args []string, timeout time.Duration, said *log) bool {
	command := s.command
	command.Args = args
	process, drained, err := s.run(command, said)
	if err != nil {
		_, _ = fmt.Fprint(said, err)
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = process.Kill() })()
	code, err := process.Wait()
	if code == 0 && err == nil {
		return true
	}
	select {
	case <-drained:
	case <-ctx.Done():
	}
	return false
}
