package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// ParsePublished reads values of -p. A LOCAL of 0 picks a free port.
func ParsePublished(texts []string) (ports []protocol.Published, err error) {
	for _, text := range texts {
		local, inside, mapped := strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "127.0.0.1:"), ":")
		if !mapped {
			inside = local
		}
		var port protocol.Published
		if port.Port, err = egress.ParsePort(inside); err == nil && local != "0" {
			port.Local, err = egress.ParsePort(local)
		}
		if slices.Contains(ports, port) && err == nil {
			continue
		}
		if err == nil && port.Local != 0 && slices.ContainsFunc(ports, func(p protocol.Published) bool { return p.Local == port.Local }) {
			err = fmt.Errorf("port %d is given twice", port.Local)
		}
		if err != nil {
			return nil, fault.New(fault.Usage, "the port to publish, %q: %w", text, err).
				WithHint("write 3000, or 8080:3000 for port 8080 of this machine's loopback")
		}
		ports = append(ports, port)
	}
	return ports, nil
}

// ParseForwards reads values of --forward.
func ParseForwards(texts []string) (forwards []protocol.Forward, err error) {
	for _, text := range texts {
		forward, err := parseForward(strings.TrimSpace(text))
		if slices.Contains(forwards, forward) {
			continue
		}
		if err == nil && slices.ContainsFunc(forwards, func(f protocol.Forward) bool { return f.Port == forward.Port }) {
			err = fmt.Errorf("port %d of the sandbox is given twice", forward.Port)
		}
		if err != nil {
			return nil, fault.New(fault.Usage, "--forward %q: %w", text, err).
				WithHint("write --forward 5432 or --forward db.example.com:5432; 6543:db.example.com:5432 puts it on port 6543 inside")
		}
		forwards = append(forwards, forward)
	}
	return forwards, nil
}

func parseForward(text string) (protocol.Forward, error) {
	first, rest, several := strings.Cut(text, ":")
	inside, err := egress.ParsePort(first)
	if err == nil && several {
		text = rest
	}
	if !strings.Contains(text, ":") {
		text = "localhost:" + text
	}
	target, err := egress.ParseTarget(text, 0)
	if inside == 0 {
		inside = target.Port
	}
	if target.Host == egress.HomeHost {
		target.Host = "localhost"
	}
	return protocol.Forward{Port: inside, Target: target.String()}, err
}
