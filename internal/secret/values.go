package secret

import (
	"bytes"
	"iter"
	"slices"
	"strings"
)

// Values returns the secret values of a file that is withheld whole: its tokens, its passwords and the lines of
// its keys. It leaves out values that other files may properly hold, such as "localhost", "postgres" or the name
// of a bucket. The values are distinct and at least eight bytes long. Those of a UTF-16 file are narrowed.
func Values(path string, content []byte) [][]byte {
	text, _ := narrow(content)
	if isBinary(text) {
		return nil
	}
	var values [][]byte
	finds := fileContext{logins: true}.find(text)
	for i, find := range finds {
		// The first lines of a key spell out its type, as every key of that type does.
		opensKey := find.Rule == rulePrivateKey && i+1 < len(finds) && startsWith(text[find.Start:], "b3BlbnNzaC1rZXktdjE")
		if value := text[find.Start:find.End]; !opensKey && (isDistinctive(value) || !isByContext(find.Rule) && len(value) >= 16) {
			values = append(values, value)
		}
	}
	// A shell history is full of commits and ids, and PEM text is full of certificates. Those look random but are
	// not secrets.
	if !matchesAny(baseName(path), "*history*") && !holds(text, "-----BEGIN ") {
		for line := range entries(text) {
			value, named := lastValue(line)
			isInValue := func(found []byte) bool { return bytes.Contains(value, found) }
			if len(values) < mostValues && isSecretAlone(value, named) && !slices.ContainsFunc(values, isInValue) {
				values = append(values, value)
			}
		}
	}
	slices.SortFunc(values, bytes.Compare)
	return slices.CompactFunc(values, bytes.Equal)
}

// mostValues bounds the time that a file of nothing but secrets takes.
const mostValues = 1000

// entries yields the lines of settings, taking apart JSON that stands on one line.
func entries(text []byte) iter.Seq[[]byte] {
	return bytes.Lines(bytes.ReplaceAll(text, []byte(`",`), []byte("\"\n")))
}

// lastValue returns what a line of settings ends in, and the name before that: the value of NAME=value, or of host:port:user:value.
func lastValue(line []byte) (value, name []byte) {
	line = bytes.TrimRight(line, " \t\r\n,;")
	if quoted := bytes.TrimRight(line, " }]"); bytes.HasSuffix(quoted, []byte(`"`)) {
		line = quoted
	}
	line = bytes.TrimRight(line, "\"'")
	bare := bytes.TrimRight(line, "=")
	start := bytes.LastIndexAny(bare, "=: \t\"'") + 1
	return line[start:], line[:start]
}

// isSecretAlone reports whether a value in a secret file is a secret, though its name does not say so.
func isSecretAlone(value, name []byte) bool {
	name = name[:len(name)-spanBack(name, ^alphanumeric)]
	name = name[len(name)-spanBack(name, nameBytes):]
	if len(value) < 12 || namesNoSecret(lastWord(name), false) || holdsFold(name, "public", "publishable") {
		return false
	}
	return looksRandom(value) && isDistinctive(value) && !startsWith(value, "AAAA") && !holds(value, "//") && count(value, dot) < 2
}

// lacksSecrets reports whether no word of a file that is named for secrets looks like one.
// It clears what is encrypted, what only refers to secrets, and a workflow or a translation of that name.
func lacksSecrets(content []byte) bool {
	if holds(content, "ENC[AES256_GCM,", "$ANSIBLE_VAULT;", "kind: SealedSecret") {
		return true
	}
	for line := range entries(content) {
		value, name := lastValue(line)
		if holdsFold(name, "version", "uses", "image") || holds(value, "/", "@v", ".") && !looksRandom(value) {
			continue
		}
		isIdentifier := hasOnly(value, lowercase|digit|dash|underscore) && hasAny(value, dash|underscore) && looksWritten(value)
		if looksLikePassword(value) && !isIdentifier {
			return false
		}
		// Here even a plain word is a password, if its name says so.
		isWord := len(value) >= 4 && hasOnly(value, alphanumeric) && !isStock(value) && !isOneOf(value, "true", "false", "null", "none")
		if isWord && isOneOf(lastWord(name[:len(name)-spanBack(name, ^alphanumeric)]), "password", "passwd", "pass", "secret", "token") &&
			!uppercase.has(value[0]) {
			return false
		}
	}
	return len(fileContext{logins: true}.find(content)) == 0
}

// isLoneSecret reports whether a file holds a single word, and its name or folder says that this is a secret.
// Docker's secrets are kept that way.
func (fc fileContext) isLoneSecret(path string, content []byte) bool {
	if len(content) > longestValue || fc.code || fc.test {
		return false
	}
	word := bytes.TrimSpace(textOf(content))
	if !hasOnly(word, visible) || !fc.isPassword(word, true) {
		return false
	}
	name := strings.TrimSuffix(strings.ToLower(baseName(path)), ".txt")
	return matchesAny(name, "*password", "*secret", "*token", "*api*key", "*access*key", "*private*key", "*master*key") ||
		inFolder(path, func(folder string) bool { return matchesAny(folder, "secrets") }) && !strings.Contains(name, ".")
}
