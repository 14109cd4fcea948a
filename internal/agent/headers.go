package agent

import (
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/secret"
)

type header struct{ name, value string }

// A headerSet is the headers that one setting adds to the agent's requests.
type headerSet struct {
	// setting and remedy are for the error that says they cannot be sent.
	setting, remedy string
	headers         []header
	// deliver passes the headers to the agent in the sandbox. Their secrets have been replaced with placeholders.
	deliver func(a *Access, headers []header)
}

var secretHeaderName = lazyPattern(`(?i)key|token|auth|secret|passw|cookie|credential|signature`)

// isSecret reports whether the header's value may be a secret. Plain words, such as a team's name, do not count,
// because the proxy would then replace them in the model's replies.
func (h header) isSecret() bool {
	const shortestToken = 16
	return secretHeaderName().MatchString(h.name) ||
		len(h.value) >= shortestToken && strings.ContainsAny(h.value, "0123456789") ||
		len(secret.Search([]byte(h.value), secret.Uncommitted)) > 0
}

var keyName = lazyPattern(`(?i)(key|token|secret|password|passwd|credentials?)$`)

// isKey reports whether a variable's name says that it holds a key. It is stricter than isSecret, so that
// MAX_THINKING_TOKENS or a model's long name does not count.
func (h header) isKey() bool { return keyName().MatchString(h.name) }

// sendHeaders turns each secret header into a key, which the proxy fills in wherever the agent's own key goes.
func (s *setup) sendHeaders() error {
	routes := slices.Clone(s.access.routes)
	for _, set := range s.headers {
		headers := slices.Clone(set.headers)
		for i, h := range headers {
			if h.value == "" || !h.isSecret() {
				continue
			}
			if len(routes) == 0 {
				return s.cannotFollow(set.setting+" holds a secret for a server that takes no HTTPS", set.remedy)
			}
			name := s.profile.Name + " header " + h.name
			headers[i].value = placeholder(name)
			for _, route := range routes {
				key := protocol.Key{
					Name: name, Placeholder: placeholder(name), Secret: h.value,
					Hosts: route.Hosts, Paths: route.Paths, Headers: []string{h.name},
				}
				if err := s.access.add(key); err != nil {
					return err
				}
			}
		}
		set.deliver(s.access, headers)
	}
	return nil
}
