package secret

import "encoding/base64"

// encodedRules find keys and the commonest tokens in base64, as in a kubeconfig or a header.
func encodedRules() (rules []contentRule) {
	for _, prefix := range []string{
		"-----BEGIN", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "AKIA",
		"sk-ant-", "sk-proj-", "xoxb-", "xoxp-", "sk_live_", "npm_", "AIza",
	} {
		// Base64 encodes a text in one of three ways, depending on how many bytes precede it. The mark is the part
		// of the encoding that the bytes around the text do not affect.
		for shift := range 3 {
			encoded := base64.RawStdEncoding.EncodeToString([]byte("  "[:shift] + prefix))
			mark := encoded[(8*shift+5)/6 : 8*(shift+len(prefix))/6]
			rules = append(rules, contentRule{mark: mark, match: matchEncoded})
		}
	}
	return rules
}

// matchEncoded decodes the base64 around its mark. If that holds a secret, each of its lines is a find.
func matchEncoded(s *search, start, _ int) {
	const shortestWrapped = 60
	if start < s.decodedTo || s.decoding {
		return
	}
	start -= spanBack(s.before(start, lookAhead), alphanumeric|plusSlash)
	var lines []Find
	var encoded []byte
	for at := start; len(encoded) < 2*lookAhead; {
		end := s.skipClass(at, alphanumeric|plusSlash, 2*lookAhead)
		if len(lines) > 0 && !(lineBreak | padding | quote).has(s.at(end)) {
			break
		}
		lines = append(lines, Find{Start: at, End: end})
		encoded = append(encoded, s.after(at, end-at)...)
		s.decodedTo = end
		if end-at < shortestWrapped || !lineBreak.has(s.at(end)) {
			break
		}
		at = s.skipClass(s.skipClass(end, lineBreak, 2), blank, 64)
	}
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, encoded) // the part before a truncated end is enough
	inner := s.fileContext
	inner.decoding = true
	inner.binary = isBinary(decoded)
	finds := s.sieve.find(inner, decoded, 0, len(decoded))
	if len(finds) == 0 {
		return
	}
	rule := disjoint(finds)[0].Rule
	for _, line := range lines {
		if line.End-line.Start >= shortestKeyLine {
			s.add(rule, line.Start, line.End)
		}
	}
}
