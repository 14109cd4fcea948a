package secret

import (
	"bytes"
	"encoding/base64"
)

// documentRules find secrets by their place in a document: a Kubernetes Secret, a JSON web key or a Terraform variable.
func documentRules() []contentRule {
	return []contentRule{
		{mark: "kind: Secret", anyCase: true, match: matchKubernetesSecret},
		{mark: `kind: "Secret`, anyCase: true, match: matchKubernetesSecret},
		{mark: `kind: 'Secret`, anyCase: true, match: matchKubernetesSecret},
		{mark: `"kind": "Secret"`, match: matchKubernetesJSON},
		{mark: `"kind":"Secret"`, match: matchKubernetesJSON},
		{mark: `"kty"`, match: matchWebKey},
		{mark: `variable "`, match: matchTerraformDefault},
	}
}

// matchKubernetesSecret finds the values under data and stringData in the YAML document around its mark.
func matchKubernetesSecret(s *search, start, end int) {
	if alphanumeric.has(s.at(end)) || s.isCommittedTest() || s.binary || start < s.parsedTo {
		return
	}
	from := max(s.parsedTo, start-lookAhead)
	if border := bytes.LastIndex(s.text[from:start], []byte("\n---")); border >= 0 {
		from += border
	}
	document, _, _ := bytes.Cut(s.text[end:min(end+lookAhead, len(s.text))], []byte("\n---"))
	s.parsedTo = end + len(document)
	depth := spanBack(s.before(start, 64), blank|dash)
	inData, isEncoded := false, false
	for line := range bytes.Lines(s.text[from:s.parsedTo]) {
		indent := span(line, blank)
		name, _, isEntry := bytes.Cut(line[indent:], []byte(":"))
		switch {
		case !isEntry || !hasOnly(name, nameBytes):
		case indent <= depth:
			isEncoded = string(name) == "data"
			inData = indent == depth && (isEncoded || string(name) == "stringData")
		case inData:
			s.matchKubernetesValue(from+indent, isEncoded)
		}
		from += len(line)
	}
}

func (s *search) matchKubernetesValue(name int, isEncoded bool) {
	a, ok := s.assignmentAfter(name)
	if !ok {
		return
	}
	value := s.text[a.start:a.end]
	if !isEncoded {
		if s.isPassword(value, false) {
			s.add(rulePassword, a.start, a.end)
		}
		return
	}
	// A value may be longer than an assignment's, and its padding is no part of the secret.
	value = s.text[a.start:s.skipClass(a.start, alphanumeric|plusSlash, lookAhead)]
	if len(value) < 8 || isPlaceholder(value) || !(padding | quote | blank | lineBreak).has(s.at(a.start+len(value))) {
		return
	}
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, value) // the part before any error is enough
	if !isStock(decoded) && !startsWith(decoded, "-----BEGIN CERTIFICATE") {
		s.add("Kubernetes Secret", a.start, a.start+len(value))
	}
}

// matchKubernetesJSON finds the values under the data that stands nearest before or after its mark. Kubectl puts it before.
func matchKubernetesJSON(s *search, start, end int) {
	if s.isCommittedTest() || s.binary || start < s.parsedTo {
		return
	}
	from := max(s.parsedTo, start-lookAhead)
	s.parsedTo = end
	for _, field := range []string{`"data"`, `"stringData"`} {
		if at := bytes.LastIndex(s.text[from:start], []byte(field)); at >= 0 {
			s.matchKubernetesObject(from+at+len(field), field == `"data"`)
		} else if at := bytes.Index(s.after(end, lookBehind), []byte(field)); at >= 0 {
			s.matchKubernetesObject(end+at+len(field), field == `"data"`)
		}
	}
}

func (s *search) matchKubernetesObject(at int, isEncoded bool) {
	object, _, _ := bytes.Cut(s.after(at, lookAhead), []byte("}"))
	if !startsWith(bytes.TrimLeft(object, ": \t\r\n"), "{") {
		return
	}
	for part := range bytes.SplitAfterSeq(object, []byte(`":`)) {
		at += len(part)
		if bytes.HasSuffix(part, []byte(`":`)) {
			s.matchKubernetesValue(at-len(`":`), isEncoded)
		}
	}
}

// matchWebKey finds the private members of the JSON web key around its mark.
func matchWebKey(s *search, start, end int) {
	const longestKey, shortestMember = 4 << 10, 22
	if s.sharesKeys() || start < s.parsedTo {
		return
	}
	before := s.before(start, longestKey)
	from := start - len(before) + bytes.LastIndexByte(before, '{') + 1
	rest, _, _ := bytes.Cut(s.after(end, longestKey), []byte("}"))
	s.parsedTo = end + len(rest)
	for _, member := range []string{`"d"`, `"p"`, `"q"`, `"dp"`, `"dq"`, `"qi"`, `"k"`} {
		at := bytes.Index(s.text[from:s.parsedTo], []byte(member))
		if at < 0 {
			continue
		}
		a, ok := s.assignmentAfter(from + at + 1)
		if ok && a.quoted && a.end-a.start >= shortestMember && looksRandom(s.text[a.start:a.end]) {
			s.add("JSON web key", a.start, a.end)
		}
	}
}

// matchTerraformDefault finds the default of a variable that is named as a password or a token.
func matchTerraformDefault(s *search, _, end int) {
	name := s.text[end:s.skipClass(end, nameBytes, longestName)]
	if !s.logins || !isOneOf(lastWord(name), "password", "pass", "secret", "token") {
		return
	}
	block, _, _ := bytes.Cut(s.after(end, lookBehind), []byte("}"))
	at := bytes.Index(block, []byte(" default "))
	if at < 0 {
		return
	}
	if a, ok := s.assignmentAfter(end + at + 1); ok && a.quoted && s.isPassword(s.text[a.start:a.end], true) {
		s.add(rulePassword, a.start, a.end)
	}
}
