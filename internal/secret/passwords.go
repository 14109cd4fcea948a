package secret

import "bytes"

// These rules name the finds that are recognised only by the text around them.
const (
	rulePassword    = "password"
	ruleSecretValue = "secret value"
)

func isByContext(rule string) bool { return rule == rulePassword || rule == ruleSecretValue }

// A weight says how strongly a word in a name suggests a secret.
type weight int

const (
	// partialWord is a word that only starts like a credential word: keyring, author.
	partialWord weight = iota
	// vagueWord also names many things that are not secrets: key, auth.
	vagueWord
	// tokenWord names a secret that a machine generated: token, api_key.
	tokenWord
	// passwordWord names a secret that a person may have chosen: password.
	passwordWord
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
	add("pass", passwordWord, "word", "wd", "phrase", "code")
	add("pwd", passwordWord)
	add("_pw", passwordWord)
	add("psk", passwordWord)
	add("secret", tokenWord)
	add("token", tokenWord)
	add("bearer", tokenWord)
	add("cred", tokenWord, "s", "ential", "entials")
	add("auth", vagueWord, "orization")
	add("key", vagueWord)
	add("api", vagueWord)
	add("access", vagueWord)
	return rules
}

func (w credentialWord) match(s *search, start, end int) {
	wordEnd := s.skipClass(end, lowercase, 12)
	if uppercase.has(s.text[end-1]) {
		wordEnd = s.skipClass(end, uppercase, 12)
	} else if uppercase.has(s.at(end)) && w.weight == passwordWord && startsWithFold(s.after(end, 4), "word") {
		wordEnd = end + len("word")
	}
	if s.binary || s.lockfile {
		return
	}
	if wordEnd > end && !isOneOf(s.text[end:wordEnd], w.endings...) {
		if s.code && !s.logins {
			return
		}
		if !startsWithFold(s.after(end, 4), "word") {
			w.weight = partialWord
		}
	}
	if a, ok := s.assignmentAfter(wordEnd); ok && w.addValue(s, start, wordEnd, a) {
		return
	}
	if s.code && w.weight <= vagueWord {
		return
	}
	if a, ok := s.looseAssignmentAfter(wordEnd); ok && (a.quoted || !s.code) {
		w.addValue(s, start, wordEnd, a)
	}
}

// addValue adds the value of a, whose name holds the word at text[start:end], and reports whether it was a secret.
func (w credentialWord) addValue(s *search, start, end int, a assignment) bool {
	if a.end-a.start < shortestPassword || s.code && !a.quoted && a.end-a.start < 12 {
		return false
	}
	name := secretName{before: s.before(start, longestName), word: s.text[start:end], after: s.text[end:a.nameEnd]}
	if !a.loose {
		name.before = name.before[len(name.before)-spanBack(name.before, nameBytes):]
	}
	if !s.isValue(a, name) {
		return false
	}
	value := s.text[a.start:a.end]
	switch weight, ok := name.weigh(w.weight); {
	case !ok, weight <= vagueWord && a.spaced && !name.isOption(): // "key" and a fingerprint
		return false
	case weight == passwordWord && s.isPassword(value, name.endsInWord() || s.logins && a.quoted),
		s.isPlainWord(a, name), s.isTerraformPassword(a, name):
		s.add(rulePassword, a.start, a.end)
	case weight != passwordWord && s.isSecretValue(value, weight, name):
		s.add(ruleSecretValue, a.start, a.end)
	default:
		return false
	}
	return true
}

// isValue reports whether a gives a value, rather than being code or prose that looks so.
func (s *search) isValue(a assignment, name secretName) bool {
	value := s.text[a.start:a.end]
	switch {
	case isOneOf(s.before(a.start, len("Basic ")), "Basic ") && basicPassword(value) != nil:
		return false // matchBasicLogin judges what it encodes
	case a.loose && isOneOf(name.word, "pass") && hasAny(name.after, blank): // the verb
		return false
	case a.loose:
		isMixed := hasAny(value, uppercase) && hasAny(value, lowercase)
		return (len(value) >= 10 && isMixed || len(value) >= 24) && looksRandom(value) || s.logins && a.quoted
	case a.quoted:
		return s.at(a.end+1) != ':' || !a.spaced
	case s.code:
		// An unquoted value in code is a name, unless it is inside a comment or a longer string. Masking a name
		// would break the build, so only a very random value counts.
		return hasOnly(value, base64Standard|dash) && !startsWith(value, "0x") && count(value, digit) >= 2 && orderliness(value) < 35 &&
			s.at(a.end) != '('
	case a.spaced:
		return name.isOption() || isOneOf(name.word, "bearer") ||
			s.endsLine(a.end) && (looksRandom(value) || hasOnly(value, alphanumeric|symbol) && name.endsInWord())
	}
	return !bytes.ContainsAny(value, "([") || looksRandom(value)
}

// isPassword judges a value in the position of a password. Unless sure says that the position leaves no doubt,
// only a random value counts.
func (fc fileContext) isPassword(value []byte, sure bool) bool {
	if fc.isPublishedTest() {
		return false
	}
	if sure && fc.wantsPlainPasswords() && (!fc.code || len(value) >= 8 && hasAny(value, digit) || fc.logins) {
		return looksLikePassword(value)
	}
	isTestVector := fc.test && hasOnly(value, hexadecimal)
	return len(value) >= 10 && !isTestVector && looksRandom(value) && looksLikePassword(value)
}

// isPlainWord reports whether a settings file gives a password that is only a word. A default password repeats the
// name of the user or the database, so the word must not appear anywhere else nearby.
func (s *search) isPlainWord(a assignment, name secretName) bool {
	const shortestWord = 7
	value := s.text[a.start:a.end]
	switch {
	case !s.settings || !s.wantsPlainPasswords() || a.spaced || a.loose || !a.quoted && !s.endsLine(a.end):
		return false
	case !isOneOf(name.word, "password", "passwd") || len(name.after) > 0 || len(value) < shortestWord || !hasOnly(value, lowercase):
		return false
	case isPlaceholder(value) || isStock(value) || holds(value, "pass", "secret", "admin", "test"):
		return false
	case isOneOf(value, "required", "optional", "enabled", "disabled", "encrypted", "plaintext", "undefined", "boolean", "nullable"):
		return false
	}
	return !bytes.Contains(s.before(a.start, lookBehind), value) && !bytes.Contains(s.after(a.end, lookBehind), value)
}

// isTerraformPassword takes even a stock word for a password, since Terraform gives it to a real server.
func (s *search) isTerraformPassword(a assignment, name secretName) bool {
	value := s.text[a.start:a.end]
	return s.code && s.logins && !s.test && a.quoted && isOneOf(name.word, "password") && len(name.after) == 0 &&
		len(value) >= 8 && hasOnly(value, base64URL|padding) && !isPlaceholder(value)
}

// isSecretValue judges a value whose name suggests a key or a token.
func (s *search) isSecretValue(value []byte, weight weight, name secretName) bool {
	value = bytes.TrimPrefix(value, []byte("base64:"))
	isHex := hasOnly(bytes.TrimPrefix(value, []byte("0x")), hexadecimal|dash)
	switch {
	case weight == partialWord && (isHex || len(value) < 16 || len(value) > 150 || orderliness(value) >= 45):
		return false
	case s.isPublishedTest(), s.test && (weight <= vagueWord || isHex || s.code && s.standing == Committed):
		return false
	case weight == vagueWord && (len(value) < 16 || isHex && len(value) < 32):
		return false
	case weight == vagueWord && !name.endsInWord() && (s.code || isHex || orderliness(value) >= 45): // key_of_the_shop
		return false
	case len(value) < 10 || isReference(value):
		return false
	case hasOnly(value, tokenBytes):
		return looksRandom(value)
	}
	// Frameworks generate secrets with any punctuation in them. Patterns and formats hold punctuation too, but
	// much more of it.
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
	case holdsFold(previous, "public"), isOneOf(previous, "pub", "publishable", "site", "host", "gpg", "pgp", "apt", "primary", "foreign",
		"sort", "partition", "cache", "row", "idempotency", "socket", "websocket", "hot", "mon", "tur", "don", "csrf", "page",
		"continuation", "by", "com"):
		return w, false
	case isOneOf(n.word, "key") && isOneOf(previous, "api", "secret", "access", "private", "priv", "auth", "app", "client", "master",
		"encryption", "license", "service", "account", "admin", "shared", "preshared", "session", "consumer", "subscription"):
		return tokenWord, true
	case isOneOf(n.word, "_pw") && len(n.after) > 0:
		return w, false
	case isOneOf(n.word, "authorization"):
		return tokenWord, true
	case len(n.word) <= 4 && lowercase.has(n.word[0]) && len(previous) == 1 && spanBack(n.before, lowercase) == 1: // skey, lpass
		return w, false
	case isOneOf(n.word, "pass", "pwd") && (isOneOf(previous, "proxy", "fastcgi", "uwsgi", "grpc", "render", "old", "first", "second",
		"low", "high", "band", "sub", "multi")):
		return w, false
	}
	return w, true
}

// endsInWord reports whether nothing but a number or the name of an environment follows the word.
func (n secretName) endsInWord() bool {
	word, rest := firstWord(n.after)
	return len(rest) == 0 && (hasOnly(word, digit) || isOneOf(word, "prod", "production", "staging", "dev", "live", "old", "new", "base"))
}

func (n secretName) isOption() bool { return startsWith(n.before, "-") }

func (n secretName) saysSecret() bool {
	return isOneOf(n.word, "secret") || isOneOf(lastWord(n.before), "secret", "auth")
}
