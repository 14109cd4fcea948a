package secret

import "bytes"

// This file tells secrets from words, names and placeholders by their looks.

// commonPairs lists for each letter those that often follow it in English and in
// identifiers. They make up nine in ten pairs there, and one in three by chance.
var commonPairs = [26]string{
	"bcdgiklmnprstuvy", "aeilou", "acehiklorstu", "adeilorsu", "acdefglmnpqrstvwxy", "aefiloru", "einorsu", "aeiot", "abcdefglmnoprstvxz",
	"", "eis", "adeilostuy", "aeimopu", "acdefgiknostv", "abcdfgklmnoprstuvw", "aeiloprstu", "u", "acdegiklmnorstuvy", "acehilopstuy",
	"acehiloprstuy", "abcefgilmnprst", "aei", "aehior", "pt", "ps", "e",
}

func isCommonPair(a, b byte) bool {
	for _, next := range []byte(commonPairs[lower(a)-'a']) {
		if next == lower(b) {
			return true
		}
	}
	return false
}

// order returns the percentage of neighbouring bytes in value that stand as a person would put them:
// as in a word, a number or the alphabet, or beside a separator. Random text has about 20, and words have about 90.
func order(value []byte) int {
	isHex := hasOnly(value, hexadecimal|dash)
	ordered := 0
	for i := 1; i < len(value); i++ {
		a, b := value[i-1], value[i]
		switch {
		case b == a || b == a+1:
			ordered++
		case isHex:
		case digit.has(a) && digit.has(b), (dash | underscore | dot | blank | foreign).has(a), (dash | underscore | dot).has(b), a == '/':
			ordered++
		case letter.has(a) && letter.has(b) && !(lowercase.has(a) && uppercase.has(b)) && isCommonPair(a, b):
			ordered++
		}
	}
	return 100 * ordered / max(1, len(value)-1)
}

// looksRandom reports whether a machine made value up.
func looksRandom(value []byte) bool {
	if hasAny(value, blank|lineBreak|foreign|control) || count(value, letter) < 2 || isPlaceholder(value) {
		return false
	}
	if !hasAny(value, digit) {
		return len(value) >= 20 && hasAny(value, uppercase) && hasAny(value, lowercase) && order(value) < 45
	}
	return order(value) < 55
}

// looksWritten reports whether value is surely the work of a person. It asks for more than the opposite of looksRandom.
func looksWritten(value []byte) bool {
	return hasAny(value, letter) && count(value, digit) < len(value)/4 && order(value) >= 75
}

// placeholderSigns are too long to turn up in a real token but once in a million.
var placeholderSigns = []string{
	placeholderWord, "FALSE", // ferry's own
	"EXAMPLE", "example", "Example", "PLACEHOLDER", "placeholder", "REDACTED", "redacted",
	"your-", "your_", "YOUR-", "YOUR_", "xxxxxxxx", "XXXXXXXX", "abcdefghijk", "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
	hexPlaceholderWord, "FA15E000",
	"16C7e42F292c6912E7710c8", // GitHub's manuals
	"f0rt3st",                 // the secret in Symfony's .env.test
	"Eby8vdM02xNOcqFlqUwJPLl", // the fixed key of Azure's storage emulator
}

func isPlaceholder(value []byte) bool {
	return len(value) == 0 || bytes.Count(value, value[:1]) == len(value) || holds(value, placeholderSigns...) ||
		len(value) < 8 && startsWith(value, shortPlaceholderWord)
}

// isReference reports whether value says where a secret is, or what one looks like:
// a variable, a template, a format, a pattern, a path, a URL, a version, or something encrypted.
func isReference(value []byte) bool {
	if len(value) < 2 {
		return true
	}
	last := value[len(value)-1]
	switch value[0] {
	case '$':
		return hasOnly(value[1:], uppercase|digit|underscore) || !looksRandom(value[1:]) || value[1] == '{' || value[1] == '('
	case '%', '@', '_':
		if last == value[0] {
			return true
		}
	case '<', '{', '[', '(', '\\', '^', '~', '.', '/', '*', '&', '!', '-':
		if len(value) < 12 || order(value) >= 40 || holds(value[len(value)-1:], ">", "}", "]", ")", "$") {
			return true
		}
	}
	if bytes.Count(value, []byte(":")) >= 4 { // a record, such as one of /etc/passwd
		return true
	}
	version := bytes.TrimLeft(value, "v<>=")
	if n := span(version, digit); n > 0 && n+1 < len(version) && version[n] == '.' && digit.has(version[n+1]) {
		return true
	}
	return holds(value, "${", "{{", "#{", "<%", "()", "://", "...", "***", "a-z", "A-Z", "0-9", "ENC[", "ENC(", "arn:", "encrypted:") ||
		holds(value, "%s", "%*", ":%", "%d", "%v", "%(", `\x`, `\d`, `\w`, `\u`, `\0`) &&
			(len(value) < 16 || count(value, alphanumeric) <= len(value)*4/5)
}

// stockWords make up the passwords that guard nothing: defaults of images, and what manuals and tests use.
// A longer word stands before one that starts it.
var stockWords = []string{
	"password", "passw0rd", "p@ssw0rd", "p@ssword", "pa55word", "passwd", "pass", "pwd", "secret", "s3cr3t", "s3cret", "token", "key",
	"change", "this", "me", "it", "my", "your", "some", "the", "new", "old", "not", "wrong", "invalid", "strong", "secure", "insecure",
	"testing", "test", "dummy", "fake", "mock", "sample", "demo", "default", "development", "dev", "localhost", "local", "docker",
	"admin", "root", "user", "guest", "app", "db", "foo", "bar", "baz", "qwerty", "hello", "world",
	"postgresql", "postgres", "mysql", "mariadb", "mongodb", "mongo", "redis", "rabbitmq", "minio", "elastic", "neo4j", "oracle", "keycloak",
	"wordpress",
	"sha256", "sha512", "sha1", "md5", "bcrypt", "argon2", "pbkdf2", "scram", "base64", "utf8", "oauth2", "string", "varchar", "uint", "int",
}

// isStock reports whether little is left of value without stock words, punctuation, and runs such as abc and 1234.
func isStock(value []byte) bool {
	left := 0
	for i := 0; i < len(value); {
		length := 0
		for _, word := range stockWords {
			if startsWithFold(value[i:], word) {
				length = len(word)
				break
			}
		}
		if length == 0 {
			length = 1
			continuesRun := i > 0 && (value[i] == value[i-1]+1 || value[i] == value[i-1])
			if (alphanumeric | foreign).has(value[i]) && !continuesRun {
				left++
			}
		}
		i += length
	}
	return left < 3
}

const shortestPassword = 6

// looksLikePassword reports whether value, which stands where a password would, is one that somebody chose.
// A plain word is none: it cannot be told from a default, a label or a name.
func looksLikePassword(value []byte) bool {
	if len(value) < shortestPassword || hasAny(value, lineBreak|control) || count(value, letter) < 2 {
		return false
	}
	if isPlaceholder(value) || isReference(value) || isStock(value) {
		return false
	}
	switch {
	case hasAny(value, blank|foreign):
		return !hasAny(value, blank) && hasAny(value, digit) && count(value, foreign) < len(value)/2
	case hasOnly(value, uppercase|digit|underscore) && hasAny(value, underscore): // the name of a variable
		return false
	case hasAny(value, digit), bytes.ContainsAny(value, "!@#$%^&*"):
		return true
	}
	isPhrase := count(value, dash) >= 3 && hasOnly(value, letter|dash) && !holdsFold(value, "pass", "secret", "change", "here", "your")
	return isPhrase || len(value) >= 8 && hasOnly(value, letter) && order(value) < 45
}

// isDistinctive reports whether value is unlikely to stand anywhere but as a copy of itself.
func isDistinctive(value []byte) bool {
	return len(value) >= 8 && (looksLikePassword(value) || len(value) >= 16 && looksRandom(value))
}
