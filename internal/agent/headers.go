package agent

import (
	"regexp"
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
	// deliver tells the agent inside of the headers, in which placeholders stand for secrets.
	deliver func(a *Access, headers []header)
}

var secretHeaderName = regexp.MustCompile(`(?i)key|token|auth|secret|passw|cookie|credential|signature`)

// isSecret leaves out plain words, such as a team's name. The proxy would cover them in the model's replies.
func (h header) isSecret() bool {
	const shortestToken = 16
	return secretHeaderName.MatchString(h.name) ||
		len(h.value) >= shortestToken && strings.ContainsAny(h.value, "0123456789") ||
		len(secret.Search([]byte(h.value), secret.Uncommitted)) > 0
}

var keyName = regexp.MustCompile(`(?i)(key|token|secret|password|passwd|credentials?)$`)

// isKey is stricter than isSecret, for variables: MAX_THINKING_TOKENS and a model's long name are none.
func (h header) isKey() bool { return keyName.MatchString(h.name) }

// sendHeaders has the proxy hold each secret header for the places where the agent's key goes.
func (s *setup) sendHeaders() error {
	routes := slices.Clone(s.access.routes)
	for _, set := range s.headers {
		headers := slices.Clone(set.headers)
		for i, h := range headers {
			if h.value == "" || !h.isSecret() {
				continue
			}
			if len(routes) == 0 {
				return s.differs(set.setting+" holds a secret for a server that takes no HTTPS", set.remedy)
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
