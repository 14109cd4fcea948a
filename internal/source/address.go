package source

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/secret"
)

// withheldPart replaces a part of an address that was removed.
const withheldPart = "withheld"

// withoutSecrets drops each setting that has a key or token in its name or value.
func withoutSecrets(settings git.Config) git.Config {
	if !holdsSecret(string(encodeConfig(settings))) {
		return settings
	}
	return slices.DeleteFunc(settings, func(s git.Setting) bool { return holdsSecret(string(encodeConfig(git.Config{s}))) })
}

func holdsSecret(text string) bool { return len(secret.Search([]byte(text), secret.Uncommitted)) > 0 }

// withoutCredentials removes from a remote's address everything that could be a password or a token. Nothing in
// the sandbox can fetch with it anyway, so it errs on the side of removing too much.
func withoutCredentials(address string) string {
	if strings.HasPrefix(address, "ext::") {
		return "ext::" + withheldPart // a command line
	}
	scheme, rest, isURL := strings.Cut(address, "://")
	if isURL {
		scheme += "://"
	} else {
		scheme = ""
		rest = address
	}
	if !isURL && !strings.Contains(address, ":") {
		return withoutParts(address, isKnownToken) // a folder, or the name of a remote
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user := rest[:at]
		if isURL && strings.ContainsAny(user, "?#") {
			return scheme + withheldPart // either side of the "@" could be the secret
		}
		// Over HTTP the user's name is often a token. Over SSH it is nearly always a real name.
		overSSH := !isURL || strings.Contains(scheme, "ssh")
		if !overSSH || strings.Contains(user, ":") || mayBeToken(user) {
			rest = rest[at+1:]
		}
	}
	if end := strings.IndexAny(rest, "?#;"); end >= 0 {
		rest = rest[:end]
	}
	return scheme + withoutParts(rest, mayBeToken)
}

// withoutParts replaces the parts of an address, between its slashes and colons, that are secrets.
func withoutParts(address string, isSecret func(string) bool) string {
	for _, part := range strings.FieldsFunc(address, func(c rune) bool { return c == '/' || c == ':' }) {
		if part = strings.TrimSuffix(part, ".git"); isSecret(part) {
			address = strings.ReplaceAll(address, part, withheldPart)
		}
	}
	return address
}

// shortestToken is the length below which a part is not searched. That skips the names in most addresses.
const shortestToken = 16

func isKnownToken(part string) bool {
	if plain, err := url.PathUnescape(part); err == nil {
		part = plain
	}
	return len(part) >= shortestToken && holdsSecret(part)
}

// mayBeToken also accepts text that has no known format but looks random: a long word that often changes between
// letters and digits, or a UUID.
func mayBeToken(part string) bool {
	const leastChanges = 4
	if strings.Trim(strings.ToLower(part), "0123456789abcdef-") == "" && len(part) >= 2*shortestToken {
		return true
	}
	for word := range strings.FieldsFuncSeq(part, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }) {
		changes := 0
		for i := 1; i < len(word); i++ {
			if unicode.IsDigit(rune(word[i])) != unicode.IsDigit(rune(word[i-1])) {
				changes++
			}
		}
		if len(word) >= shortestToken && changes >= leastChanges {
			return true
		}
	}
	return isKnownToken(part)
}
