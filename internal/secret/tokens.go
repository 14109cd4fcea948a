package secret

import (
	"bytes"
	"cmp"
	"strings"
)

// tokenRules lists the tokens that their issuers made recognisable by a prefix. The rules apply in every file and
// at any standing.
//
// Most were learnt from the rules of gitleaks (github.com/gitleaks/gitleaks, MIT licence), and a test checks this
// list against them. The shapes here are looser where the prefix leaves no doubt, since issuers lengthen their
// tokens.
func tokenRules() (rules []contentRule) {
	add := func(name string, t token, marks ...string) {
		t.name = name
		for _, mark := range marks {
			rules = append(rules, contentRule{mark: mark, anyCase: t.anyCase, match: t.match})
		}
	}
	const base64Bare = alphanumeric | plusSlash
	add("1Password key", token{alphabet: uppercase | digit | dash, least: 36, most: 37}, "A3-")
	add("1Password token", token{alphabet: base64Bare, least: 100}, "ops_eyJ")
	add("Adobe secret", token{alphabet: base64URL, least: 32, most: 32}, "p8e-")
	add("Alibaba key", token{alphabet: alphanumeric, least: 20, most: 20}, "LTAI")
	add("Anthropic key", token{alphabet: base64URL, least: 32}, "sk-ant-")
	add("API key (sk-)", token{alphabet: alphanumeric, least: 32, most: 64}, "sk-")
	add("Artifactory key", token{alphabet: alphanumeric, least: 69, most: 69}, "AKCp")
	add("Artifactory token", token{alphabet: alphanumeric, least: 59, most: 59}, "cmVmd")
	add("Atlassian token", token{alphabet: base64URL | padding, least: 100, anyCase: true}, "ATATT3")
	add("Authress key", token{alphabet: tokenBytes, least: 41}, ".acc_", ".acc-")
	add("AWS access key", token{alphabet: uppercase | digit, least: 16, most: 16}, "AKIA", "ASIA", "ABIA", "ACCA")
	add("AWS access key", token{alphabet: uppercase | digit, least: 17, most: 17}, "A3T")
	add("AWS Bedrock key", token{alphabet: base64Bare, least: 109, most: 269}, "ABSK")
	add("AWS Bedrock key", token{alphabet: base64Bare, least: 28}, "bedrock-api-key-")
	add("Azure storage key", token{alphabet: base64Bare, least: 86, most: 86}, "AccountKey=")
	add("Azure shared signature", token{alphabet: base64Bare, also: "%", least: 43, most: 80}, "&sig=", "?sig=", ";sig=")
	add("Brevo key", token{alphabet: base64URL, least: 64}, "xkeysib-")
	add("ClickHouse key", token{alphabet: alphanumeric, least: 38, most: 38, notHex: true}, "4b1d")
	add("Clojars token", token{alphabet: alphanumeric, least: 60, anyCase: true}, "CLOJARS_")
	add("Cloudflare key", token{alphabet: hexadecimal | dash, least: 171}, "v1.0-")
	add("Databricks token", token{alphabet: hexadecimal, least: 32, most: 32}, "dapi")
	add("Defined Networking token", token{alphabet: base64URL | padding, least: 79, anyCase: true}, "dnkey-")
	add("DigitalOcean token", token{alphabet: alphanumeric, least: 64, anyCase: true}, "dop_v1_", "doo_v1_", "dor_v1_")
	add("Discord webhook", token{alphabet: base64URL | plusSlash, least: 77}, "discord.com/api/webhooks/", "discordapp.com/api/webhooks/")
	add("Docker token", token{alphabet: base64URL, least: 27}, "dckr_pat_", "dckr_oat_")
	add("Doppler token", token{alphabet: nameBytes, least: 40}, "dp.pt.", "dp.st.", "dp.sa.", "dp.ct.")
	add("Duffel token", token{alphabet: base64URL | padding, least: 43}, "duffel_test_", "duffel_live_")
	add("Dynatrace token", token{alphabet: alphanumeric | dot, least: 89}, "dt0c01.")
	add("EasyPost token", token{alphabet: alphanumeric, least: 54, most: 54}, "EZAK", "EZTK")
	add("Facebook token", token{alphabet: alphanumeric, least: 100}, "EAAM", "EAAC")
	add("Flutterwave key", token{alphabet: alphanumeric, least: 12}, "FLWSECK_TEST-", "FLWPUBK_TEST-", "FLWSECK-")
	add("Fly.io token", token{alphabet: base64URL, least: 43, most: 43}, "fo1_")
	add("Fly.io token", token{alphabet: base64Bare, least: 100}, "fm1a_", "fm1r_", "fm2_")
	add("Frame.io token", token{alphabet: base64URL | padding, least: 64}, "fio-u-")
	add("GitHub token", token{alphabet: alphanumeric, least: 36, unmistakable: true}, "ghp_", "gho_", "ghu_", "ghs_", "ghr_")
	add("GitHub token", token{alphabet: alphanumeric | underscore, least: 60}, "github_pat_")
	add("GitLab token", token{alphabet: base64URL | dot, least: 20, unmistakable: true}, "glpat-", "gldt-", "glrt-", "glptt-",
		"glcbt-", "glffct-", "glft-", "glimt-", "glagent-", "gloas-", "glsoat-", "GR1348941", "_gitlab_session=")
	add("Google API key", token{alphabet: base64URL, least: 35, most: 35}, "AIza")
	add("Google OAuth secret", token{alphabet: nameBytes, least: 28}, "GOCSPX-", "ya29.")
	add("Grafana token", token{alphabet: base64Bare, least: 32, anyCase: true}, "glc_", "eyJrIjoi")
	add("Grafana token", token{alphabet: alphanumeric | underscore, least: 41, anyCase: true}, "glsa_")
	add("Groq key", token{alphabet: alphanumeric, least: 52, most: 52}, "gsk_")
	add("Harness key", token{alphabet: nameBytes, least: 68, most: 68}, "pat.", "sat.")
	add("Heroku key", token{alphabet: base64URL, least: 36}, "HRKU-")
	add("Hugging Face token", token{alphabet: alphanumeric, least: 34, most: 40}, "hf_", "api_org_")
	add("Infracost key", token{alphabet: alphanumeric, least: 32, most: 32}, "ico-")
	add("Intra42 secret", token{alphabet: hexadecimal, least: 64}, "s-s4t2ud-", "s-s4t2af-")
	add("Linear key", token{alphabet: alphanumeric, least: 40}, "lin_api_")
	add("Lob key", token{alphabet: hexadecimal, least: 35, most: 35, anyCase: true}, "live_", "test_")
	add("Lob key", token{alphabet: hexadecimal, least: 31, most: 31, anyCase: true}, "live_pub_", "test_pub_")
	add("New Relic key", token{alphabet: alphanumeric | dash, least: 19, most: 32, anyCase: true}, "NRAK-", "NRII-", "NRJS-")
	add("Notion token", token{alphabet: alphanumeric, least: 46}, "ntn_")
	add("npm token", token{alphabet: alphanumeric, least: 36, most: 36, anyCase: true}, "npm_")
	add("Octopus key", token{alphabet: uppercase | digit, least: 26, most: 26}, "API-")
	add("OpenAI key", token{alphabet: base64URL, least: 32}, "sk-proj-", "sk-svcacct-", "sk-admin-")
	add("OpenRouter key", token{alphabet: alphanumeric, least: 64}, "sk-or-v1-")
	add("OpenShift token", token{alphabet: base64URL, least: 43}, "sha256~")
	add("Perplexity key", token{alphabet: alphanumeric, least: 48}, "pplx-")
	add("PlanetScale token", token{alphabet: nameBytes | padding, least: 32, anyCase: true}, "pscale_tkn_", "pscale_oauth_", "pscale_pw_")
	add("Postman key", token{alphabet: hexadecimal | dash, least: 59}, "PMAK-")
	add("Prefect key", token{alphabet: alphanumeric, least: 36, most: 36}, "pnu_")
	add("Pulumi token", token{alphabet: hexadecimal, least: 40, most: 40}, "pul-")
	add("PyPI token", token{alphabet: base64URL, least: 50}, "pypi-AgE")
	add("ReadMe key", token{alphabet: alphanumeric, least: 70}, "rdme_")
	add("RubyGems key", token{alphabet: alphanumeric, least: 48}, "rubygems_")
	add("Scalingo token", token{alphabet: base64URL, least: 48}, "tk-us-")
	add("SendGrid key", token{alphabet: nameBytes | padding, least: 66, most: 67}, "SG.")
	add("Sentry token", token{alphabet: base64Standard | underscore, least: 64}, "sntrys_", "sntryu_")
	add("SettleMint token", token{alphabet: alphanumeric, least: 16}, "sm_aat_", "sm_pat_", "sm_sat_")
	add("Shippo token", token{alphabet: hexadecimal, least: 40}, "shippo_live_", "shippo_test_")
	add("Shopify token", token{alphabet: alphanumeric, least: 32}, "shpat_", "shpss_", "shpca_", "shppa_")
	add("Slack token", token{alphabet: alphanumeric | dash, least: 8, unmistakable: true, anyCase: true},
		"xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxr-", "xoxo-", "xoxe-")
	add("Slack token", token{alphabet: alphanumeric | dash, least: 8, numbered: true, anyCase: true}, "xapp-")
	add("Slack webhook", token{alphabet: base64Bare, least: 40},
		"hooks.slack.com/services/", "hooks.slack.com/workflows/", "hooks.slack.com/triggers/")
	add("SonarQube token", token{alphabet: hexadecimal, least: 40, most: 40}, "squ_", "sqp_", "sqa_")
	add("Sourcegraph token", token{alphabet: alphanumeric | underscore, least: 40, anyCase: true}, "sgp_")
	add("Square token", token{alphabet: base64URL, least: 22, most: 60}, "EAAA", "sq0atp-", "sq0csp-")
	add("Stripe key", token{alphabet: alphanumeric, least: 10}, "sk_live_", "rk_live_", "sk_test_", "rk_test_", "sk_prod_", "rk_prod_")
	add("Stripe webhook secret", token{alphabet: base64Bare, least: 32}, "whsec_")
	add("Supabase key", token{alphabet: base64URL, least: 31}, "sb_secret_", "sbp_")
	add("Tailscale key", token{alphabet: base64URL, least: 30}, "tskey-")
	add("Teams webhook", token{alphabet: base64URL | plusSlash, also: "@", least: 100}, ".webhook.office.com/webhookb2/")
	add("Terraform token", token{alphabet: base64URL | padding, least: 60}, ".atlasv1.")
	add("Twilio key", token{alphabet: hexadecimal, least: 32, most: 32}, "SK")
	add("Vault token", token{alphabet: base64URL, least: 90}, "hvs.", "hvb.")
	add("xAI key", token{alphabet: alphanumeric, least: 80, most: 80}, "xai-")
	add("encoded JWT", token{alphabet: base64URL | plusSlash, least: 44}, "ZXlK")
	return append(rules,
		contentRule{mark: ".ey", match: matchJWT},
		contentRule{mark: "facebook", anyCase: true, match: matchFacebookTokens},
		contentRule{mark: "Q~", match: matchAzureSecret},
		contentRule{mark: "_mmk", match: matchMaxMindKey},
		contentRule{mark: "s.", match: matchOldVaultToken},
		contentRule{mark: "pat", match: matchAirtableToken},
	)
}

const (
	// longestPrefix is the most that an issuer puts before the secret part of a token.
	longestPrefix = 16
	longestToken  = 8 << 10
)

// A token is the shape of what follows a mark. Only that part is the find, so a placeholder keeps the prefix.
type token struct {
	name        string
	alphabet    class
	also        string // more bytes of the alphabet
	least, most int    // no upper bound where most is zero
	anyCase     bool   // of the mark
	// unmistakable says that the mark counts even in the middle of a word, as marks of six bytes or more always
	// do.
	unmistakable bool
	// notHex rejects a hexadecimal token. It is for a mark that one hash in 65,536 starts with.
	notHex bool
	// numbered tokens start with a digit.
	numbered bool
}

func (t token) match(s *search, start, end int) {
	sure := t.unmistakable || end-start >= 6
	if !sure && alphanumeric.has(s.text[start]) && !s.startsWord(start) {
		return
	}
	body := t.body(s.after(end, cmp.Or(t.most, longestToken)+len(". ")))
	if len(body) < t.least || t.most > 0 && (len(body) > t.most || alphanumeric.has(s.at(end+len(body)))) {
		return
	}
	if isPlaceholder(body) || looksWritten(body) || t.notHex && hasOnly(body, hexadecimal) || t.numbered && !digit.has(body[0]) {
		return
	}
	// Among the megabytes of an embedded image or font, a short mark turns up by chance.
	if !sure && s.binary && len(body) < 32 {
		return
	}
	if hasOnly(s.text[start:end], alphanumeric) && end-start < 6 && (s.binary || s.amidBase64(start, end, end+len(body))) {
		return
	}
	s.add(t.name, end, end+len(body))
}

// run returns the longest prefix of text that consists of t's alphabet.
func (t token) run(text []byte) []byte {
	n := span(text, t.alphabet)
	for n < len(text) && strings.IndexByte(t.also, text[n]) >= 0 {
		n += 1 + span(text[n+1:], t.alphabet)
	}
	return text[:n]
}

// body is run without a final full stop, which may only end a sentence.
func (t token) body(text []byte) []byte {
	run := t.run(text)
	if len(run) > t.least {
		return bytes.TrimSuffix(run, []byte("."))
	}
	return run
}

// amidBase64 reports whether text[start:end], whose mark ends at markEnd, is a piece of a longer run or block of base64.
func (s *search) amidBase64(start, markEnd, end int) bool {
	const shortestLine = 56
	lead := spanBack(s.before(start, 128), alphanumeric|plusSlash)
	run := s.text[start-lead : s.skipClass(end, alphanumeric|plusSlash, 128)]
	switch {
	case holds(s.before(start, lead), "AAAA"), holds(s.text[markEnd:start-lead+len(run)], "AAAAA"): // zeros, which no token has
		return true
	case lead >= shortestLine && orderliness(run[:lead]) < 70, plusSlash.has(s.at(end)) && len(run) >= shortestLine &&
		orderliness(run) < 55:
		return true
	}
	// A line of a block has another above it, with nothing between them but what continues a string.
	before := s.before(start-lead, 128)
	gap := spanBack(before, blank|lineBreak|quote|symbol|plusSlash)
	above := bytes.TrimSuffix(before[:len(before)-gap], []byte(`\n`))
	above = above[len(above)-spanBack(above, alphanumeric|plusSlash):]
	isList := bytes.HasPrefix(above, s.text[start:markEnd])
	return len(above) >= shortestLine && len(run) >= len(above) && hasAny(before[len(before)-gap:], lineBreak) && !isList
}

// matchJWT finds the claims and the signature of a JSON web token, by the dot behind its header.
func matchJWT(s *search, start, _ int) {
	before := s.before(start, lookBehind)
	header := before[len(before)-spanBack(before, base64URL):]
	if !holds(header, "ey") || len(header) < 19 || s.isCommittedTest() {
		return
	}
	claimsEnd := start + 1 + len(token{alphabet: base64URL | plusSlash, also: `\`}.run(s.after(start+1, longestToken)))
	if claimsEnd-start < 20 || s.at(claimsEnd) != '.' {
		return
	}
	end := s.skipClass(claimsEnd+1, base64URL|plusSlash, longestToken)
	if value := s.text[start+1 : end]; !isPlaceholder(value) && !looksWritten(value) {
		s.add("JWT", start+len(".ey"), end)
	}
}

func matchAzureSecret(s *search, start, end int) {
	body := token{alphabet: nameBytes, also: "~", least: 34}.body(s.after(end, 64))
	if digit.has(s.at(start-1)) && len(body) >= 31 && len(body) <= 34 && !s.binary && !isPlaceholder(body) {
		s.add("Azure client secret", end, end+len(body))
	}
}

// matchFacebookTokens finds "app id|secret", which has no mark of its own, anywhere in a text that mentions Facebook.
func matchFacebookTokens(s *search, _, _ int) {
	if s.binary || s.soughtFacebook {
		return
	}
	s.soughtFacebook = true
	for _, separator := range []string{"|", "%"} {
		end := 0
		for part := range bytes.SplitAfterSeq(s.text, []byte(separator)) {
			end += len(part)
			if digits := spanBack(s.before(max(end-1, 0), 17), digit); digits == 15 || digits == 16 {
				token{name: "Facebook token", alphabet: base64URL, least: 27, most: 42}.match(s, end-1, end)
			}
		}
	}
}

func matchMaxMindKey(s *search, start, _ int) {
	const length = 6 + 1 + 29
	body := s.before(start, length)
	if len(body) == length && body[6] == '_' && count(body, alphanumeric) == length-1 && looksRandom(body) {
		s.add("MaxMind key", start-length, start)
	}
}

// matchOldVaultToken is strict, since its mark "s." also starts every method call on a variable named s.
func matchOldVaultToken(s *search, start, end int) {
	const length = 24
	if next := s.at(end + length); !(quote | blank | lineBreak).has(next) && next != ';' && next != '\\' {
		return
	}
	body := s.after(end, length)
	if span(body, alphanumeric) == length && s.startsWord(start) && hasAny(body, digit) && looksRandom(body) && !s.binary {
		s.add("Vault token", end, end+length)
	}
}

func matchAirtableToken(s *search, _, end int) {
	const idLength, secretLength = 14, 64
	start := end + idLength + 1
	if s.at(start-1) != '.' || s.skipClass(end, alphanumeric, idLength) != start-1 {
		return
	}
	if s.skipClass(start, hexadecimal, secretLength+1) == start+secretLength && !isPlaceholder(s.after(start, secretLength)) {
		s.add("Airtable token", start, start+secretLength)
	}
}
