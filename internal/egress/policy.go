package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
)

// A Policy is what the sandbox may reach for a time.
type Policy struct {
	Rules
	// Registries count only with Rules.Packages.
	Registries []protocol.Registry
	// Keys are swapped in for their hosts, which they allow.
	Keys []protocol.Key
	// Mute hosts, unless they are allowed, answer 404 to everything.
	Mute Patterns
}

// A refusal is the policy's no to a connection.
type refusal struct {
	target Target
	why    string
	// rule is the value of --net that would allow the connection, if one would.
	rule string
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("ferry blocked %s: %s", r.target, r.why)
	if r.rule != "" {
		text += "; allow it with --net " + r.rule
	}
	return text
}

// ruleFor is the narrowest value of --net that users would write for target.
func ruleFor(target Target) string {
	if (target.Port == 80 || target.Port == 443) && target.Host != HomeHost && !IsLoopback(target.Host) {
		return target.Host
	}
	return target.String()
}

// A route is a target that the policy has admitted.
type route struct {
	Target
	// addresses are the only ones that may be dialled. There are none for home,
	// and where an upstream proxy resolves the name.
	addresses []netip.Addr
}

// allowsName is the first check, which sends nothing: even looking up a name
// that was not allowed would carry data out.
func (s *stage) allowsName(target Target) bool {
	return s.Hosts.Match(target) || s.registries.named.Match(target) || s.Public && target.Host != HomeHost
}

// admit checks the name, resolves it, and checks the addresses. verified is the
// caller's promise to send nothing until the host has shown its certificate.
func (s *stage) admit(ctx context.Context, target Target, verified bool) (route, error) {
	switch {
	case s.allowsName(target):
		return s.resolve(ctx, target, s.registries.named.Match(target), verified)
	case s.registries.linksTo(s, target):
		return s.resolve(ctx, target, true, verified)
	}
	return route{}, &refusal{target, "no rule allows it", ruleFor(target)}
}

func (s *stage) resolve(ctx context.Context, target Target, registry, verified bool) (route, error) {
	admitted := route{Target: target}
	named := registry || s.Hosts.name(target)
	if s.atHome(target) || named && s.Upstream != nil {
		return admitted, nil
	}
	found, err := s.lookUp(ctx, target.Host)
	if _, unresolved := errors.AsType[*net.DNSError](err); unresolved && s.Upstream != nil && strings.Contains(target.Host, ".") {
		return admitted, nil // behind a company's proxy, only the proxy knows outside names
	} else if err != nil {
		return route{}, err
	}
	var refused *refusal
	for _, address := range found {
		exact := Target{address.String(), target.Port}
		scope := scopeOf(address)
		if scope == public && !named && slices.Contains(s.ownAddresses(), address) {
			scope = local // a firewall would not stand between the sandbox and its node
		}
		switch {
		case scope == public, s.Hosts.Match(exact),
			scope == loopback && named && IsLoopback(target.Host),
			// A company's gateway proves that it is the key's host, so its name is enough.
			scope == private && verified && slices.ContainsFunc(s.keys, func(key heldKey) bool { return key.hosts.name(target) }),
			registry && scope != linkLocal && !address.IsUnspecified():
			admitted.addresses = append(admitted.addresses, address)
		case refused != nil:
		case exact == target || IsLoopback(target.Host):
			refused = &refusal{target, fmt.Sprintf("it is a %s address", scope), ruleFor(target)}
		default:
			refused = &refusal{target, fmt.Sprintf("it resolves to %s, a %s address", address, scope), ruleFor(exact)}
		}
	}
	// An upstream proxy picks an address by itself, so all of them must pass.
	if refused != nil && (len(admitted.addresses) == 0 || s.Upstream != nil) {
		return route{}, refused
	}
	return admitted, nil
}

// lookUp returns at least one address, or an error.
func (s *stage) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	} else if IsLoopback(host) {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	answer, err := s.Resolve(ctx, host)
	if err == nil && len(answer) == 0 {
		err = &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	found := make([]netip.Addr, len(answer))
	for i, address := range answer {
		found[i] = address.Unmap()
	}
	return found, err
}
