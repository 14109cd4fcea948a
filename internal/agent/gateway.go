package agent

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// A gateway is a server that the user's settings put in the place of the maker's API.
type gateway struct {
	*url.URL
	// setting is what names it, for messages.
	setting string
}

// parseGateway returns nil for "". Its error does not quote text, which may hold a password.
func parseGateway(setting, text string) (*gateway, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	to, err := url.Parse(text)
	if err != nil || to.Hostname() == "" || to.Scheme != "http" && to.Scheme != "https" {
		return nil, fault.New(fault.Usage, "%s is no http or https URL; nothing was sent", setting).WithHint("write it as https://HOST/PATH, or unset it")
	}
	to.User = nil
	return &gateway{to, setting}, nil
}

// server is its HOST:PORT.
func (g *gateway) server() string {
	return net.JoinHostPort(strings.ToLower(g.Hostname()), cmp.Or(g.Port(), map[string]string{"http": "80", "https": "443"}[g.Scheme]))
}

// take returns key as it goes to g. A server may have other customers under other paths.
func (g *gateway) take(key protocol.Key) protocol.Key {
	key.Hosts, key.Paths = []string{g.server()}, nil
	if path := strings.TrimRight(g.Path, "/"); path != "" {
		key.Paths = []string{path + "/"}
	}
	return key
}

func (a *Access) allow(g *gateway) {
	if !slices.Contains(a.Servers, g.server()) {
		a.Servers = append(a.Servers, g.server())
	}
}

// gatewayOf returns nil if c goes to its own hosts. It tells the sandbox the variable that names another.
func (h *Home) gatewayOf(a *Access, c *Credential) (*gateway, error) {
	g, err := parseGateway(c.BaseURL, cmp.Or(h.Passed[c.BaseURL], h.setting(c.BaseURL)))
	if err != nil {
		return nil, err
	} else if g != nil {
		a.Env = append(a.Env, c.BaseURL+"="+g.String())
	}
	g = cmp.Or(g, c.provider)
	if g == nil || g.isOneOf(c.Hosts) {
		return nil, nil
	}
	a.allow(g)
	return g, nil
}

func (g *gateway) isOneOf(hosts []string) bool {
	return g.Scheme == "https" && slices.ContainsFunc(hosts, func(host string) bool { return host+":443" == g.server() })
}

// checkFiledURL refuses an env file that sends the agent elsewhere than to g, which
// is what gatewayOf returned. To pass over it would hand a gateway's key to the maker.
func (h *Home) checkFiledURL(c *Credential, g *gateway) error {
	filed, err := parseGateway(c.BaseURL, h.FromFiles[c.BaseURL])
	if filed == nil || g == nil && filed.isOneOf(c.Hosts) || g != nil && filed.String() == g.String() {
		return err
	}
	return fault.New(fault.Refused, "an env file sets %s, which decides where a key goes, and an earlier command could have written that file; nothing was sent", c.BaseURL).
		WithHint("if %s is the server that you mean, export %s or give it with -e", filed.server(), c.BaseURL)
}

// followProvider leaves the profile with the credentials that the provider in the user's settings takes.
func (s *setup) followProvider(values table) error {
	fields := s.profile.Provider
	name, _ := lookUp(values, fields.Chosen).(string)
	providers, _ := lookUp(values, fields.Table).(table)
	chosen, _ := providers[name].(table)
	base, _ := lookUp(chosen, fields.BaseURL).(string)
	variable, _ := lookUp(chosen, fields.Variable).(string)
	usualKeys, _ := lookUp(chosen, fields.UsualKeys).(bool)
	if name == "" || name == fields.Usual {
		base, _ = lookUp(values, fields.UsualBaseURL).(string)
		usualKeys = true
	}
	g, err := parseGateway("the base URL in the settings of "+s.profile.Name, base)
	if g == nil {
		return err
	}
	if usualKeys && !IsVariable(variable) {
		for _, c := range s.profile.Credentials {
			c.provider = g
		}
		return nil
	}
	s.access.unreachable = nil
	s.drop(func(c *Credential) bool { return variable == "" || c.Variable != variable })
	if IsVariable(variable) {
		s.profile.Credentials = []*Credential{{Variable: variable, provider: g}}
		return nil
	}
	s.access.allow(g)
	if g.Scheme == "https" {
		s.access.routes = append(s.access.routes, g.take(protocol.Key{}))
	}
	return nil
}
