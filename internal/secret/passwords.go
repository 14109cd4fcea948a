package secret

import "bytes"

// The rules of finds that only their context gives away.
const (
	rulePassword    = "password"
	ruleSecretValue = "secret value"
)

func isByContext(rule string) bool { return rule == rulePassword || rule == ruleSecretValue }

// A weight says how strongly a word in a name speaks of a secret.
type weight int

const (
	// vague words name much else: key, auth.
	vague weight = iota
	// telling words name secrets that a machine made up: token, api_key.
	telling
	// plain words name what a person may have made up: password.
	plain
)

// A credentialWord is a word that makes the value of a name suspect.
type credentialWord struct {
	weight
	// endings are what may follow the mark within its word.
	endings []string
}

// passwordRules find values by the names that they are given.
func passwordRules() (rules []contentRule) {
	add := func(mark string, weight weight, endings ...string) {
		rules = append(rules, contentRule{mark: mark, anyCase: true, match: credentialWord{weight, endings}.match})
	}
	add("pass", plain, "word", "wd", "phrase", "code")
	add("pwd", plain)
	add("_pw", plain)
	add("psk", telling)
	add("secret", telling)
	add("token", telling)
	add("bearer", telling)
	add("cred", telling, "s", "ential", "entials")
	add("auth", vague, "orization")
	add("key", vague)
	add("api", vague)
	add("access", vague)
	return rules
}

func (w credentialWord) match(s *search, start, end int) {
	wordEnd := s.pass(end, lowercase, 12)
	if uppercase.has(s.text[end-1]) {
		wordEnd = s.pass(end, uppercase, 12)
	} else if uppercase.has(s.at(end)) && w.weight == plain && startsWithFold(s.after(end, 4), "word") {
		wordEnd = end + len("word")
	}
	if s.binary || wordEnd > end && !isOneOf(s.text[end:wordEnd], w.endings...) {
		return
	}
	a, ok := s.assignmentAfter(wordEnd)
	if !ok || a.end-a.start < shortestPassword || s.code && !a.quoted && a.end-a.start < 12 {
		return
	}
	name := secretName{before: s.before(start, longestName), word: s.text[start:wordEnd], after: s.text[wordEnd:a.nameEnd]}
	name.before = name.before[len(name.before)-spanBack(name.before, nameBytes):]
	if !s.isValue(a, name) {
		return
	}
	weight, ok := name.weigh(w.weight)
	if !ok {
		return
	}
	value := s.text[a.start:a.end]
	switch {
	case weight == plain && s.isPassword(value, name.endsInWord()):
		s.add(rulePassword, a.start, a.end)
	case weight != plain && s.isSecretValue(value, weight, name):
		s.add(ruleSecretValue, a.start, a.end)
	}
}

// isValue reports whether a gives a value, rather than being code or prose that looks so.
func (s *search) isValue(a assignment, name secretName) bool {
	value := s.text[a.start:a.end]
	switch {
	case a.quoted:
		return s.at(a.end+1) != ':' || !a.spaced
	case s.code:
		// This is within a comment or a longer string, or else it is a name. To mask a name would break the build.
		return hasOnly(value, base64Standard|dash) && !startsWith(value, "0x") && count(value, digit) >= 2 && order(value) < 35 &&
			s.at(a.end) != '('
	case a.spaced:
		isOption := startsWith(name.before, "-")
		return isOption || s.endsLine(a.end) && (looksRandom(value) || hasOnly(value, alphanumeric|symbol) && name.endsInWord())
	}
	return !bytes.ContainsAny(value, "([") || looksRandom(value)
}

// isPassword judges a value that stands in the place of a password. Unless that is sure, only a random one counts.
func (s *search) isPassword(value []byte, sure bool) bool {
	if s.isPublishedTest() {
		return false
	}
	if sure && s.wantsPlainPasswords() && (!s.code || len(value) >= 8 && hasAny(value, digit) || s.logins) {
		return looksLikePassword(value)
	}
	return len(value) >= 10 && looksRandom(value) && looksLikePassword(value) && !(s.test && hasOnly(value, hexadecimal))
}

// isSecretValue judges a value whose name speaks of a key or a token.
func (s *search) isSecretValue(value []byte, weight weight, name secretName) bool {
	value = bytes.TrimPrefix(value, []byte("base64:"))
	isHex := hasOnly(bytes.TrimPrefix(value, []byte("0x")), hexadecimal|dash)
	switch {
	case s.isPublishedTest(), s.test && (weight == vague || isHex || s.code && s.standing == Committed):
		return false
	case weight == vague && (len(value) < 16 || isHex && len(value) < 32 || len(name.after) > 0 && !name.endsInWord()):
		return false
	case len(value) < 10 || isReference(value):
		return false
	case hasOnly(value, tokenBytes):
		return looksRandom(value)
	}
	// Frameworks make their secrets of any punctuation. So are patterns and formats, but of much more of it.
	return name.saysSecret() && len(value) >= 12 && count(value, alphanumeric) >= len(value)*3/5 && looksRandom(value)
}

// A secretName is a name with a credential word in it.
type secretName struct{ before, word, after []byte }

// weigh corrects the weight of the word by its neighbours, and reports whether the name can be a secret's at all.
func (n secretName) weigh(w weight) (weight, bool) {
	previous := lastWord(n.before)
	if namesNoSecret(n.after, false) {
		return w, false
	}
	switch {
	case isOneOf(previous, "pub", "public", "publishable", "site", "host", "gpg", "pgp", "apt", "primary", "foreign", "sort", "partition",
		"cache", "row", "idempotency", "socket", "websocket", "hot", "mon", "tur", "don", "csrf", "page", "continuation", "by", "com"):
		return w, false
	case isOneOf(n.word, "key") && isOneOf(previous, "api", "secret", "access", "private", "priv", "auth", "app", "client", "master",
		"encryption", "license", "service", "account", "admin", "shared", "preshared", "session", "consumer", "subscription"):
		return telling, true
	case isOneOf(n.word, "authorization"):
		return telling, true
	case w == vague && lowercase.has(n.word[0]) && spanBack(n.before, lowercase) == 1: // skey, pkey
		return w, false
	case isOneOf(n.word, "pass", "pwd") && (isOneOf(previous, "proxy", "fastcgi", "uwsgi", "grpc", "render", "old", "first", "second")):
		return w, false
	}
	return w, true
}

// endsInWord reports whether nothing but a number or the name of an environment follows the word.
func (n secretName) endsInWord() bool {
	word, rest := firstWord(n.after)
	return len(rest) == 0 && (hasOnly(word, digit) || isOneOf(word, "prod", "production", "staging", "dev", "live", "old", "new", "base"))
}

func (n secretName) saysSecret() bool {
	return isOneOf(n.word, "secret") || isOneOf(lastWord(n.before), "secret", "auth")
}
