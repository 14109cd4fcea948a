package secret

import (
	"bytes"
	"encoding/base64"
	"net/url"
)

// loginRules find passwords that have no name: in URLs, commands, SQL and password files.
func loginRules() []contentRule {
	rules := []contentRule{
		{mark: "://", match: matchURL},
		{mark: "@tcp(", match: matchMySQLAddress},
		{mark: "Basic ", anyCase: true, match: matchBasicLogin},
		{mark: "curl ", match: command{[]string{"-u", "--user", "--proxy-user"}, true}.match},
		{mark: "mysql", match: command{[]string{"-p"}, false}.match},
		{mark: "sshpass ", match: command{[]string{"-p"}, false}.match},
		{mark: "docker login ", match: command{[]string{"-p"}, false}.match},
		{mark: "redis-cli ", match: command{[]string{"-a"}, false}.match},
		{mark: "identified by", anyCase: true, match: matchSQLLogin},
	}
	for _, mark := range []string{":$apr1$", ":$2y$", ":$2a$", ":$2b$", ":$6$", ":$5$", ":$y$", ":{SHA}"} {
		rules = append(rules, contentRule{mark: mark, match: matchPasswordHash})
	}
	return rules
}

// matchURL finds the password in scheme://user:password@host, or a token in the place of the user.
func matchURL(s *search, _, end int) {
	authority := s.after(end, lookBehind)
	authority = authority[:span(authority, visible)]
	if slash := bytes.IndexByte(authority, '/'); slash >= 0 {
		authority = authority[:slash]
	}
	at := bytes.LastIndexByte(authority, '@')
	if at < 0 || s.binary {
		return
	}
	user, password, _ := bytes.Cut(authority[:at], []byte(":"))
	host := authority[at+1:]
	isSidekiq := holdsFold(host, "contribsys") && len(password) == 8 && !isPlaceholder(password)
	if isSidekiq || !bytes.Equal(user, password) && s.isPassword(unescaped(password), true) {
		s.add(rulePassword, end+len(user)+1, end+at)
	}
	// Sentry's addresses hold a key that is meant to be public.
	if len(user) >= 20 && !s.isPublishedTest() && hasOnly(user, base64URL) && looksRandom(user) && !holds(host, "sentry") {
		s.add(ruleSecretValue, end, end+len(user))
	}
}

// unescaped undoes a URL's percent signs, whose digits would make any word look random.
func unescaped(part []byte) []byte {
	if plain, err := url.PathUnescape(string(part)); err == nil {
		return []byte(plain)
	}
	return part
}

// matchMySQLAddress finds the password in user:password@tcp(host).
func matchMySQLAddress(s *search, start, _ int) {
	before := s.before(start, 128)
	_, password, _ := bytes.Cut(before[len(before)-spanBack(before, visible):], []byte(":"))
	if s.isPassword(password, true) {
		s.add(rulePassword, start-len(password), start)
	}
}

// matchBasicLogin finds user:password in base64, as HTTP's Authorization header has it.
func matchBasicLogin(s *search, _, end int) {
	value := s.text[end:s.skipClass(end, alphanumeric|plusSlash, lookBehind)]
	if len(value) < 12 || !holdsFold(s.before(end, 32), "authorization") || isPlaceholder(value) {
		return
	}
	if s.isPassword(basicPassword(value), true) {
		s.add(rulePassword, end, end+len(value))
	}
}

// basicPassword returns the password in a base64 "user:password", or nil if value is not one.
func basicPassword(value []byte) []byte {
	login, _ := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(value, "=")) // the part before any error is enough
	_, password, _ := bytes.Cut(login, []byte(":"))
	if len(password) == 0 || hasAny(login, control|foreign) {
		return nil
	}
	return password
}

// A command is a program that takes a password through an option whose name does not say so, such as -p.
type command struct {
	options []string
	// withUser says that the option's value is user:password.
	withUser bool
}

func (c command) match(s *search, start, end int) {
	if !s.startsWord(start) || s.binary {
		return
	}
	for at := end - 1; at < end+lookBehind && at < len(s.text); at++ {
		if s.text[at] == '\n' && !holds(s.before(at, 2), `\`) {
			return
		}
		if !blank.has(s.text[at]) || s.at(at+1) != '-' {
			continue
		}
		for _, option := range c.options {
			if startsWith(s.text[at+1:], option) && (len(option) == 2 || (blank | padding).has(s.at(at+1+len(option)))) {
				c.matchValue(s, s.skipClass(at+1+len(option), blank|padding, 4))
			}
		}
	}
}

func (c command) matchValue(s *search, at int) {
	start, end, _ := s.valueAt(at, at)
	if end <= start {
		return
	}
	if c.withUser {
		user, password, _ := bytes.Cut(s.text[start:end], []byte(":"))
		if len(password) == 0 && len(user) >= 20 && looksRandom(user) && !s.isPublishedTest() {
			s.add(ruleSecretValue, start, start+len(user))
		}
		start = end - len(password)
	}
	// A mapping of ports is no password, as in "docker run --name mysql -p 127.0.0.1:3306:3306/tcp".
	if value := s.text[start:end]; !holds(value, ":") && s.isPassword(value, true) {
		s.add(rulePassword, start, end)
	}
}

func matchSQLLogin(s *search, _, end int) {
	if a, ok := s.assignmentAfter(end); ok && a.quoted && s.isPassword(s.text[a.start:a.end], true) {
		s.add(rulePassword, a.start, a.end)
	}
}

// matchPasswordHash finds user:hash as it appears in password files. A hash is a secret, since the password can be
// guessed from it offline.
func matchPasswordHash(s *search, _, end int) {
	hash := token{alphabet: base64Standard | dot, also: "$"}.body(s.after(end, 256))
	if len(hash) >= 27 && s.wantsPlainPasswords() && !s.binary && !isPlaceholder(hash) {
		s.add("password hash", end, end+len(hash))
	}
}
