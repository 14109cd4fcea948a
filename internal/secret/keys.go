package secret

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

const (
	rulePrivateKey = "private key"
	// shortestKeyLine is the least room that a placeholder needs. A shorter last line of a key holds only padding
	// or the end of a number, and is not masked.
	shortestKeyLine = 8
)

func keyRules() []contentRule {
	age := func(s *search, start, end int) {
		if !s.sharesKeys() {
			token{name: rulePrivateKey, alphabet: uppercase | digit, least: 58}.match(s, start, end)
		}
	}
	return []contentRule{
		{mark: "PRIVATE KEY", anyCase: true, match: matchPEM},
		{mark: "OpenVPN Static key V1", match: matchPEM},
		{mark: "Private-Lines: ", match: func(s *search, _, end int) { s.addKey(s.keyLines(end)) }}, // PuTTY
		{mark: "AGE-SECRET-KEY-1", match: age},
		{mark: "AGE-SECRET-KEY-PQ-1", match: age},
	}
}

// matchPEM finds a private key in the text armour of OpenSSL, OpenSSH or PGP. A header alone, as in code that
// handles keys, is not a key.
func matchPEM(s *search, start, end int) {
	if startsWithFold(s.after(end, 6), " BLOCK") {
		end += len(" BLOCK")
	}
	end = s.skipClass(end, blank, 1)
	before := s.before(start, 64)
	label := before[len(before)-spanBack(before, alphanumeric|blank|underscore):]
	if !startsWith(s.after(end, 4), "----") || !holdsFold(label, "BEGIN") || start < s.parsedTo {
		return
	}
	s.addKey(s.keyLines(s.skipClass(end, dash, 8)))
}

// keyLines returns the lines of base64 that follow a header, through whatever quotes, escapes and comment signs stand between them.
func (s *search) keyLines(at int) (lines []Find) {
	const widestHeaders, widestGap = 256, 80 // PGP and PEM have headers of their own before the first line
	limit := min(len(s.text), at+lookAhead)
	gapEnd := at + widestHeaders
	for at < min(limit, gapEnd) && !startsWith(s.text[at:], "---") && !startsWith(s.text[at:], "Private-MAC") {
		if s.text[at] == '\\' && s.at(at+1) != '/' {
			at += 1 + span(s.after(at+1, 1), letter)
			continue
		}
		end := s.keyLineEnd(at)
		if line := s.text[at:end]; s.isKeyLine(line, end, len(lines) == 0) {
			if startsWith(s.text[end:], "...") && len(lines) == 0 {
				return nil // a key that a manual has abbreviated
			}
			lines = append(lines, Find{Rule: rulePrivateKey, Start: at, End: end})
			gapEnd = end + widestGap
		}
		at = max(end, at+1)
	}
	return lines
}

// keyLineEnd passes base64 in which JSON may have escaped the slashes.
func (s *search) keyLineEnd(at int) int {
	for start := at; at < start+lookAhead; at++ {
		at = s.skipClass(at, alphanumeric|plusSlash, lookAhead)
		if s.at(at) != '\\' || s.at(at+1) != '/' {
			break
		}
	}
	return min(at, len(s.text))
}

// isKeyLine reports whether line, which ends at end, is part of a key rather than a word of a header or of the
// code around it.
func (s *search) isKeyLine(line []byte, end int, isFirst bool) bool {
	switch {
	case len(line) < shortestKeyLine:
		return false
	case isFirst:
		isVector := s.at(end-len(line)-1) == ',' // the initialisation vector in a DEK-Info header
		return len(line) >= 16 && !isVector && (startsWith(line, "MI") && len(line) >= 32 || holds(line, "AAAA") || !looksWritten(line))
	case len(line) >= 32:
		return true
	}
	next := s.skipClass(end, padding|blank|lineBreak|quote|symbol|plusSlash, 80)
	return s.at(end) == '=' || holds(s.after(next, 4), "---") || !looksWritten(line)
}

// publishedKeys are test keys that everyone has, by the SHA-256 of their base64: those in Go's own source.
var publishedKeys = []string{
	"defcda422e024b4513efbde41edd2a117ab4d45fdf91b42bf33454b6fe9d84d9", // crypto/x509/platform_root_key.pem
	"d63cfe7d0783ea1dde58d51f2c76880a8125a1e0340895df7e678b4e3563689b", // crypto/tls/testdata/example-key.pem
}

// addKey adds the lines of a private key, unless it is a placeholder, a test key or a published key.
func (s *search) addKey(lines []Find) {
	const shortestKey = 32
	var body []byte
	for _, line := range lines {
		body = append(body, s.text[line.Start:line.End]...)
		s.parsedTo = line.End
	}
	if len(body) < shortestKey || isPlaceholder(s.text[lines[0].Start:lines[0].End]) {
		return
	}
	body = append(body, s.text[s.parsedTo:s.skipClass(s.parsedTo, padding, 2)]...)
	sum := sha256.Sum256(body)
	if s.sharesKeys() || slices.Contains(publishedKeys, hex.EncodeToString(sum[:])) {
		return
	}
	s.finds = append(s.finds, lines...)
}

// isPublishedKey reports whether text is one private key, and that one of publishedKeys.
func isPublishedKey(text []byte) bool {
	parts := bytes.Split(bytes.TrimSpace(text), []byte("-----"))
	if len(parts) != 5 || len(parts[0]) > 0 || len(parts[4]) > 0 {
		return false
	}
	sum := sha256.Sum256(bytes.Join(bytes.Fields(parts[2]), nil))
	return slices.Contains(publishedKeys, hex.EncodeToString(sum[:]))
}

// isKeyFile reports whether text, in which a private key was found, holds nothing but keys, certificates and their comments.
func isKeyFile(text []byte) bool {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if startsWith(text, "PuTTY-User-Key-File") || startsWith(text, "Bag Attributes") {
		return true
	}
	inArmour := false
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		switch {
		case startsWith(line, "----"):
			inArmour = !holds(line, "END ")
		case !inArmour && len(line) > 0 && line[0] != '#' && !startsWith(line, "AGE-SECRET-KEY-"):
			return false
		}
	}
	return true
}

// binaryKeyRule names the kind of private key or key store that content is, if it is one.
func binaryKeyRule(content []byte) string {
	const protectedByJava = "\x2b\x06\x01\x04\x01\x2a\x02" // the start of the identifiers of Sun's key protection
	switch {
	case startsWith(content, "\x00GITCRYPTKEY") && len(content) >= 76:
		return "git-crypt key"
	case (startsWith(content, "\xfe\xed\xfe\xed") || startsWith(content, "\xce\xce\xce\xce")) && holds(content, protectedByJava):
		return "key store"
	case len(content) < 48 || content[0] != 0x30:
		return ""
	}
	// In DER, a private key is one sequence that opens with a small version number.
	header := 2
	length := int(content[1])
	switch content[1] {
	case 0x81:
		header = 3
		length = int(content[2])
	case 0x82:
		header = 4
		length = int(content[2])<<8 | int(content[3])
	}
	if header+length != len(content) {
		return ""
	}
	switch string(content[header : header+4]) {
	case "\x02\x01\x00\x30", "\x02\x01\x00\x02", "\x02\x01\x01\x04": // PKCS #8, PKCS #1, SEC 1
		return rulePrivateKey
	case "\x02\x01\x03\x30": // PKCS #12
		return "key store"
	}
	return ""
}
