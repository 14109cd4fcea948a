package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// A Grant is one --key: a variable, and where its value may go.
type Grant struct {
	Variable, Host string
	Paths          []string
}

// ParseGrant reads VAR@HOST[/PATH]. Its error does not quote text, which may be a key given by mistake.
func ParseGrant(text string) (Grant, error) {
	variable, place, _ := strings.Cut(text, "@")
	host, path, hasPath := strings.Cut(strings.TrimPrefix(place, "https://"), "/")
	if !IsVariable(variable) || host == "" || strings.HasPrefix(path, "/") {
		return Grant{}, fault.New(fault.Usage, "a key is given as VAR@HOST: the name of a variable, not its value, and a host that takes HTTPS").
			WithHint("as in: --key GH_TOKEN@api.github.com")
	}
	grant := Grant{Variable: variable, Host: host}
	if hasPath && path != "" {
		grant.Paths = []string{"/" + path}
	}
	return grant, nil
}

// IsVariable reports whether a shell takes name for a variable's.
func IsVariable(name string) bool {
	const letters = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return strings.IndexAny(name, letters) == 0 && strings.Trim(name, letters+"0123456789") == ""
}

// Access is a run's keys, and what stands for them inside.
type Access struct {
	Keys []protocol.Key
	// Logins are where Keys that get renewed came from.
	Logins []protocol.Login
	// Servers lists, as HOST:PORT, where the user's settings send the agent in the place of its maker's API.
	Servers []string
	// Held lists the variables whose values must stay out of the sandbox.
	Held []string
	// Policies are the files with which an administrator binds the agent. They
	// hold only in a sandbox that sees this machine's system folders.
	Policies []string
	// Additions hold placeholders, and no secret.
	Additions

	// routes are the places, over HTTPS, that the agent's requests go to.
	routes []protocol.Key
	// unreachable, if set, is the error for a run that finds no credential.
	unreachable error
	// defaults are settings from files that are not there inside. The user's own beat them.
	defaults Settings
	// permissions are opencode's, and claude is claude's.
	permissions []json.RawMessage
	claude      *claudeCargo
}

// Access finds the keys for grants, and the credentials that p would use at home. p may be nil.
// It fails with fault.Credential if the agent would go to another provider or account inside.
func (h *Home) Access(ctx context.Context, p *Profile, command []string, grants []Grant) (*Access, error) {
	if p == nil {
		a := &Access{}
		return a, h.grantAll(ctx, a, nil, grants)
	}
	s := h.newSetup(p, command, grants)
	keyless := mentions(s.options, p.Keyless)
	if err := s.follow(); err != nil {
		if !keyless {
			return nil, err
		}
		s.dropAll()
	}
	if err := s.home.grantAll(ctx, s.access, s.profile, grants); err != nil {
		return nil, err
	}
	if keyless {
		s.provider = ""
		s.headers = nil
	} else {
		s.findPolicies()
	}
	// With --key, the agent's own settings may name a provider that the profile does not know.
	if err := s.signIn(ctx, s.profile.KeyOptional || len(grants) > 0 || keyless); err != nil {
		return nil, err
	}
	return s.access, s.sendHeaders()
}

func (s *setup) findPolicies() {
	for _, file := range s.profile.Managed {
		if file = s.home.system(file, file); exists(file) {
			s.access.Policies = append(s.access.Policies, file)
		}
	}
}

func (h *Home) grantAll(ctx context.Context, a *Access, p *Profile, grants []Grant) error {
	for _, grant := range grants {
		if err := h.grant(ctx, a, p, grant); err != nil {
			return err
		}
	}
	return nil
}

func (a *Access) key(name string) *protocol.Key {
	if i := slices.IndexFunc(a.Keys, func(k protocol.Key) bool { return k.Name == name }); i >= 0 {
		return &a.Keys[i]
	}
	return nil
}

func (a *Access) add(keys ...protocol.Key) error {
	for _, key := range keys {
		if !fitsHeader(key.Secret) {
			return fault.New(fault.Credential, "%s cannot go in an HTTP header: it has several lines, or is too long; nothing was sent", key.Name).
				WithHint("give it the key alone")
		}
	}
	a.Keys = append(a.Keys, keys...)
	return nil
}

func (h *Home) grant(ctx context.Context, a *Access, p *Profile, grant Grant) (err error) {
	key := protocol.Key{Name: grant.Variable, Placeholder: placeholder(grant.Variable), Hosts: []string{grant.Host}, Paths: grant.Paths}
	if earlier := a.key(key.Name); earlier != nil {
		key.Placeholder, key.Secret = earlier.Placeholder, earlier.Secret
		return a.add(key)
	}
	if key.Secret, err = h.variable(ctx, key.Name); err != nil {
		return err
	} else if key.Secret == "" {
		return fault.New(fault.Credential, "%s is not set, so there is no key for %s; nothing was sent", key.Name, grant.Host).
			WithHint("export it, or add a line for it under [key_command] in your config")
	}
	if p != nil {
		if i := slices.IndexFunc(p.Credentials, func(c *Credential) bool { return c.Variable == key.Name }); i >= 0 {
			key.Placeholder = p.Credentials[i].placeholder(key.Name, token{})
		}
	}
	a.Held, a.Env = append(a.Held, key.Name), append(a.Env, key.Name+"="+key.Placeholder)
	return a.add(key)
}

func (s *setup) signIn(ctx context.Context, optional bool) error {
	h, a, p := s.home, s.access, s.profile
	var signedIn []string
	var failures []error
	failed := map[string]error{}
	for _, c := range p.Credentials {
		if !p.AllCredentials && len(signedIn)+len(failures) > 0 {
			// It is of no use inside, and no less a key. Nor does a failure move the bill to another account.
			h.keepOutside(a, p, c)
			continue
		}
		if p.AllCredentials && h.onlyInFile(c.Variable) && a.key(c.Variable) == nil {
			// Each credential in use opens its provider's host.
			h.keepOutside(a, p, c)
			continue
		}
		used, err := h.use(ctx, a, p, c)
		if used {
			signedIn = append(signedIn, c.serves())
		}
		if err != nil {
			failures = append(failures, err)
			failed[c.serves()] = err
			h.keepOutside(a, p, c)
		}
	}
	// The agent would go on with the provider's other credential, which may be another account's.
	for _, provider := range append([]string{s.provider}, signedIn...) {
		if err := failed[provider]; err != nil {
			return err
		}
	}
	if len(signedIn) == 0 && !optional {
		if err := cmp.Or(append(failures, a.unreachable, h.missing(p))...); err != nil {
			return err
		}
	}
	for _, err := range failures {
		h.Notice("%s", strings.TrimSuffix(err.Error(), "; nothing was sent"))
	}
	return s.checkChosen(signedIn)
}

// keepOutside is for a credential that the run does not use.
func (h *Home) keepOutside(a *Access, p *Profile, c *Credential) {
	if c.Variable == "" || slices.Contains(a.Held, c.Variable) {
		return
	}
	if a.Held = append(a.Held, c.Variable); h.passed(c.Variable) != "" {
		h.Notice("%[1]s is not passed in, since it is a key of %[2]s's; --key %[1]s@HOST lets the command use it", c.Variable, p.Name)
	}
}

func (h *Home) missing(p *Profile) error {
	var variables, places []string
	for _, c := range p.Credentials {
		if from := h.source(p, c); c.Variable != "" {
			variables = append(variables, c.Variable)
		} else if from.Keychain != "" {
			places = append(places, from.File, "the Keychain")
		} else {
			places = append(places, from.File)
		}
	}
	places = slices.DeleteFunc(places, func(place string) bool { return place == "" })
	if len(p.Credentials) == 0 {
		return nil
	}
	slices.Sort(places)
	return fault.New(fault.Credential, "%s has no key or login here, in %s; nothing was sent", p.Name, strings.Join(append(variables, slices.Compact(places)...), ", ")).
		WithHint("sign in to %s on this machine, set one of those variables or give it a key_command; --key VAR@HOST is for another provider, and --agent none runs without", p.Name)
}

// use adds c to a if it is there to be found.
func (h *Home) use(ctx context.Context, a *Access, p *Profile, c *Credential) (used bool, err error) {
	var found token
	from := h.source(p, c)
	key := protocol.Key{Name: cmp.Or(c.Variable, from.Name), Hosts: c.Hosts, Paths: c.Paths}
	// In another header, an API might quote a part of it back.
	key.Headers = append([]string{"Authorization", "X-Api-Key", "X-Goog-Api-Key"}, c.Headers...)
	granted := a.key(key.Name)
	switch {
	case granted != nil:
		found.secret = granted.Secret
	case c.Variable != "":
		found.secret, err = h.variable(ctx, c.Variable)
	default:
		found, err = h.readStored(ctx, from)
	}
	if err != nil || found.secret == "" {
		return false, err
	}
	key.Secret, key.Placeholder = found.secret, c.placeholder(key.Name, found)
	g, err := h.gatewayOf(a, c)
	if err == nil && granted == nil {
		err = h.checkFiledURL(c, g)
	}
	if err != nil {
		return false, err
	}
	var keys []protocol.Key
	// A login that the agent's settings send elsewhere is still checked with its maker.
	if granted == nil && (g == nil || c.Login && g == c.provider) {
		keys = append(keys, key)
	}
	switch {
	case granted != nil || g == nil:
	case g.Scheme == "https":
		keys = append(keys, g.take(key))
	case h.passed(c.Variable) != "":
		h.Notice("%s is not https, so the command can read %s, which you passed in", g.setting, key.Name)
		return true, nil
	default:
		// A model on the user's own machine takes any key.
		h.Notice("%s is not https, so that server gets a placeholder for %s; -e gives the command a key to read", g.setting, key.Name)
	}
	if granted != nil {
		a.routes = append(a.routes, *granted)
	}
	a.routes = append(a.routes, keys...)
	if len(keys) > 0 {
		if err := h.checkExpiry(p, key.Name, found.expires); err != nil {
			return false, err
		} else if err := a.add(keys...); err != nil {
			return false, err
		} else if c.Login {
			a.Logins = append(a.Logins, from)
		}
	}
	if c.Variable != "" {
		a.Held, a.Env = append(a.Held, c.Variable), append(a.Env, c.Variable+"="+key.Placeholder)
	}
	a.fill(c.Additions, filler(key.Placeholder, found))
	return true, nil
}

func (h *Home) checkExpiry(p *Profile, name string, expires time.Time) error {
	advice := fmt.Sprintf("use %s on this machine, which renews it", p.Name)
	if p.LongLived != "" {
		advice += ", or for long runs " + p.LongLived
	}
	switch left := time.Until(expires); {
	case expires.IsZero() || left > time.Hour:
	case left <= 0:
		return fault.New(fault.Credential, "the %s has expired, and ferry never spends its refresh token; nothing was sent", name).WithHint("%s", advice)
	default:
		h.Notice("the %s expires in %d min; %s", name, left/time.Minute+1, advice)
	}
	return nil
}

// fill adds more, with its blanks filled in. A variable that comes out empty is left out.
func (a *Additions) fill(more Additions, replace func(string) []string) {
	for _, variable := range more.Env {
		if filled := replace(variable)[0]; filled == variable || !strings.HasSuffix(filled, "=") {
			a.Env = append(a.Env, filled)
		}
	}
	a.Set.fill(more.Set, replace)
}
