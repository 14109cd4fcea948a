package secret

import (
	"bytes"
	"encoding/base64"
)

const (
	pemMark        = "PRIVATE KEY"
	encodedPEMMark = "LS0tLS1CRUdJTi" // how "-----BEGIN " starts in base64
)

func keyRules() []contentRule {
	const name = "private key"
	return []contentRule{
		{name, pemMark, matchPEM},
		{name, encodedPEMMark, matchEncodedPEM},
		{name, "Private-Lines: ", func(_, after []byte) []byte { return encodedBody(after, 40) }}, // PuTTY
		{name, "AGE-SECRET-KEY-1", token{alphabet: uppercase | digit, least: 58, most: 58}.match},
		{name, "AGE-SECRET-KEY-PQ-1", token{alphabet: uppercase | digit, least: 58}.match},
		{"git-crypt key", "\x00GITCRYPTKEY", func(before, after []byte) []byte {
			if len(before) > 0 || len(after) < 64 {
				return nil
			}
			return after
		}},
	}
}

// matchPEM knows the armour of OpenSSL, OpenSSH and PGP. A header alone, as
// code that handles keys has it, is no key.
func matchPEM(before, after []byte) []byte {
	begin := bytes.LastIndex(before, []byte("BEGIN "))
	if begin < 0 || span(before[begin:], uppercase|digit|space) < len(before)-begin {
		return nil
	}
	after = bytes.TrimPrefix(bytes.TrimPrefix(after, []byte(" BLOCK")), []byte(" "))
	if !startsWith(after, "----") {
		return nil
	}
	body, _, closed := bytes.Cut(bytes.TrimLeft(after, "-"), []byte("END "))
	if key := encodedBody(body, 60); key != nil || !closed {
		return key
	}
	// A short or oddly wrapped body counts when nothing else stands between the two lines.
	bare := bytes.Trim(bytes.Join(bytes.Fields(unescape(body)), nil), "-")
	if len(bare) < 32 || span(bare, base64Standard|base64URL) < len(bare) || isPlaceholder(bare) || !hasAny(bare, digit) {
		return nil
	}
	return bare
}

// encodedBody gathers the lines of base64 that follow a header, through
// whatever quotes, escapes and comment signs a source file puts between them.
// It returns nil unless they come to least bytes.
func encodedBody(text []byte, least int) []byte {
	const shortestLine, widestGap = 32, 256 // the gap has room for PGP's and PEM's own headers
	var body []byte
	text = unescape(text)
	for gap := 0; len(text) > 0 && gap < widestGap; {
		n := span(text, base64Standard)
		line := text[:n]
		if n >= shortestLine && hasAny(line, uppercase) && (len(body) > 0 || hasAny(line, lowercase) && hasAny(line, digit)) {
			if startsWith(text[n:], "...") && len(body) == 0 {
				return nil // cut short for a manual
			}
			body, gap = append(body, line...), 0
		} else {
			gap += n + 1
		}
		text = text[min(n+1, len(text)):]
	}
	if len(body) < least || bytes.Contains(body, []byte("EXAMPLE")) {
		return nil
	}
	return body
}

// unescape undoes what JSON and string literals do to a key, at any depth of quoting.
func unescape(text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	plain := make([]byte, 0, len(text))
	for i, c := range text {
		switch {
		case c == '\\':
		case i > 0 && text[i-1] == '\\' && (c == 'n' || c == 'r' || c == 't'):
			plain = append(plain, '\n')
		default:
			plain = append(plain, c)
		}
	}
	return plain
}

// matchEncodedPEM knows a key that was encoded once more, as in a kubeconfig or a Kubernetes Secret.
func matchEncodedPEM(_, after []byte) []byte {
	encoded := append([]byte(encodedPEMMark), after[:span(after, base64Standard|lineBreak)]...)
	decoded, _ := base64.StdEncoding.AppendDecode(nil, encoded) // what precedes a cut end is enough
	before, rest, _ := bytes.Cut(decoded, []byte(pemMark))
	return matchPEM(before, rest)
}
