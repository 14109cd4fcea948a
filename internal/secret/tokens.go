package secret

import "bytes"

// tokenRules lists formats that their issuers made recognisable. Tokens meant
// for tests or for publication, such as Stripe's sk_test_ and pk_live_, are not among them.
func tokenRules() (rules []contentRule) {
	add := func(name string, t token, marks ...string) {
		for _, mark := range marks {
			rules = append(rules, contentRule{name, mark, t.match})
		}
	}
	add("GitHub token", token{alphabet: alphanumeric, least: 36}, "ghp_", "gho_", "ghu_", "ghs_", "ghr_")
	add("GitHub token", token{alphabet: base64URL, least: 60}, "github_pat_")
	add("GitLab token", token{alphabet: base64URL, least: 20, random: true}, "glpat-", "gldt-", "glrt-", "glptt-")
	add("AWS access key", token{alphabet: uppercase | digit, least: 16, most: 16}, "AKIA", "ASIA")
	add("AWS secret key", token{alphabet: alphanumeric | plusSlash, least: 40, most: 40, random: true, assigned: true},
		"aws_secret_access_key", "AWS_SECRET_ACCESS_KEY", "SecretAccessKey")
	add("Anthropic key", token{alphabet: base64URL, least: 32, random: true}, "sk-ant-")
	add("OpenAI key", token{alphabet: base64URL, least: 32, random: true}, "sk-proj-", "sk-svcacct-", "sk-admin-")
	add("OpenRouter key", token{alphabet: alphanumeric, least: 64}, "sk-or-v1-")
	add("API key (sk-)", token{alphabet: alphanumeric, least: 32, most: 64, random: true}, "sk-")
	add("Groq key", token{alphabet: alphanumeric, least: 52, most: 52}, "gsk_")
	add("xAI key", token{alphabet: alphanumeric, least: 80, most: 80}, "xai-")
	add("Hugging Face token", token{alphabet: alphanumeric, least: 34, most: 40, random: true}, "hf_")
	add("Google API key", token{alphabet: base64URL, least: 35, most: 35}, "AIza")
	add("Google OAuth secret", token{alphabet: base64URL, least: 28, random: true}, "GOCSPX-", "ya29.")
	add("Azure storage key", token{alphabet: alphanumeric | plusSlash, least: 86, most: 86}, "AccountKey=")
	add("Slack token", token{alphabet: base64URL, least: 24, random: true}, "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxr-", "xapp-1-")
	add("Slack webhook", token{alphabet: alphanumeric | plusSlash, least: 40}, "hooks.slack.com/services/")
	add("Stripe key", token{alphabet: alphanumeric, least: 24}, "sk_live_", "rk_live_")
	add("npm token", token{alphabet: alphanumeric, least: 36, most: 36}, "npm_")
	add("PyPI token", token{alphabet: base64URL, least: 50}, "pypi-AgE")
	add("RubyGems key", token{alphabet: alphanumeric, least: 48, most: 48}, "rubygems_")
	add("Docker token", token{alphabet: base64URL, least: 27, random: true}, "dckr_pat_", "dckr_oat_")
	add("SendGrid key", token{alphabet: base64URL | dot, least: 66, most: 67, random: true}, "SG.")
	add("DigitalOcean token", token{alphabet: alphanumeric, least: 64, most: 64}, "dop_v1_", "doo_v1_")
	add("Shopify token", token{alphabet: alphanumeric, least: 32, most: 32}, "shpat_", "shpss_", "shpca_")
	add("Vault token", token{alphabet: base64URL, least: 90, random: true}, "hvs.")
	add("Tailscale key", token{alphabet: base64URL, least: 30, random: true}, "tskey-")
	return rules
}

// A token is the shape of what follows a mark.
type token struct {
	alphabet    class
	least, most int // no upper bound where most is zero
	// random tokens have a digit or both letter cases, which tells them from words-with-dashes.
	random bool
	// assigned tokens have no prefix of their own: the mark is the name of a variable.
	assigned bool
}

func (t token) match(before, after []byte) []byte {
	if t.assigned {
		after = bytes.TrimLeft(after, "\"'=: \t\\")
	} else if !startsWord(before) {
		return nil
	}
	body := after[:span(after, t.alphabet)]
	if len(body) < t.least || t.most > 0 && (len(body) > t.most || span(after[len(body):], alphanumeric) > 0) {
		return nil
	}
	if t.random && !hasAny(body, digit) && (!hasAny(body, uppercase) || !hasAny(body, lowercase)) || isPlaceholder(body) {
		return nil
	}
	// Among the megabytes of an embedded image or font, any short mark turns up by chance.
	if len(before) == lookBehind && span(before, alphanumeric|plusSlash) == lookBehind && span(after[len(body):], plusSlash) > 0 {
		return nil
	}
	return body
}

// startsWord reports whether a word can start after before. Escapes such as \n and %20 end one.
func startsWord(before []byte) bool {
	n := len(before)
	return n == 0 || classes[before[n-1]]&alphanumeric == 0 || n >= 2 && before[n-2] == '\\' || n >= 3 && before[n-3] == '%'
}

// placeholderSigns are too long to turn up in a real token but once in a million.
var placeholderSigns = [...]string{
	"EXAMPLE", "example", "Example", "PLACEHOLDER", "placeholder", "REDACTED", "redacted",
	"your-", "your_", "YOUR-", "YOUR_", "xxxxxxxx", "XXXXXXXX",
	"16C7e42F292c6912E7710c8", // GitHub's manuals
	"Eby8vdM02xNOcqFlqUwJPLl", // the fixed key of Azure's storage emulator
}

func isPlaceholder(body []byte) bool {
	for _, sign := range placeholderSigns {
		if bytes.Contains(body, []byte(sign)) {
			return true
		}
	}
	return len(bytes.Trim(body, "0")) == 0
}

// A class is a set of kinds of bytes.
type class uint16

const (
	uppercase class = 1 << iota
	lowercase
	digit
	plusSlash
	padding
	dashes
	dot
	space
	lineBreak

	alphanumeric   = uppercase | lowercase | digit
	base64Standard = alphanumeric | plusSlash | padding
	base64URL      = alphanumeric | dashes
)

var classes = func() (table [256]class) {
	table = [256]class{'+': plusSlash, '/': plusSlash, '=': padding, '-': dashes, '_': dashes, '.': dot, ' ': space, '\r': lineBreak, '\n': lineBreak}
	for i := range 26 {
		table['A'+i], table['a'+i], table['0'+i%10] = uppercase, lowercase, digit
	}
	return table
}()

// span returns how many bytes at the start of text are of class c.
func span(text []byte, c class) int {
	for i, b := range text {
		if classes[b]&c == 0 {
			return i
		}
	}
	return len(text)
}

func hasAny(text []byte, c class) bool {
	for _, b := range text {
		if classes[b]&c != 0 {
			return true
		}
	}
	return false
}
