package secret

import "strings"

// lacksLogin reads the settings files of package managers and their like, in
// INI, YAML, JSON or XML, and finds no password or token written out. A line
// that is commented out counts as any other.
func lacksLogin(content []byte) bool {
	text := strings.ToLower(string(content))
	return !setsLogin(text) && !hasLoginInURL(text)
}

// loginWords are how the names of settings that hold a login end.
var loginWords = [...]string{"token", "password", "passphrase", "secret", "auth", "authident", "key", "key-data"}

func setsLogin(text string) bool {
	for _, word := range loginWords {
		for before, after, found := strings.Cut(text, word); found; before, after, found = strings.Cut(after, word) {
			rest := strings.TrimLeft(after, "\"' \t")
			switch {
			case strings.HasPrefix(after, ":-}"): // the end of "${TOKEN:-}"
			case strings.HasPrefix(after, ">"): // XML, where the value follows the opening tag
				if strings.HasSuffix(before, "<") && isWrittenOut(after[1:]) {
					return true
				}
			case hasAnyPrefix(rest, "=", ":"):
				if isWrittenOut(rest[1:]) || continuesBelow(rest[1:]) {
					return true
				}
			case hasAnyPrefix(after, `" "`, ` "`): // Yarn 1
				if isWrittenOut(strings.TrimPrefix(after, `"`)) {
					return true
				}
			}
		}
	}
	return false
}

// continuesBelow finds a value alone on an indented line, as INI and YAML allow.
func continuesBelow(text string) bool {
	value, below, _ := strings.Cut(text, "\n")
	next, _, _ := strings.Cut(below, "\n")
	return strings.TrimSpace(value) == "" && hasAnyPrefix(next, " ", "\t") &&
		!strings.Contains(next, ":") && isWrittenOut(next)
}

// isWrittenOut reports whether value is a literal, rather than empty, a boolean or a reference to a variable.
func isWrittenOut(value string) bool {
	value = strings.TrimLeft(value, "\"' \t")
	if end := strings.IndexAny(value, "\"'\r\n<"); end >= 0 {
		value = value[:end]
	}
	value = strings.TrimRight(value, " \t,")
	if _, fallback, ok := strings.Cut(value, "-"); ok && strings.HasPrefix(value, "${") {
		return !strings.HasPrefix(fallback, "}")
	}
	isVariable := len(value) > 1 && value[0] == '$' && strings.Trim(value[1:], "abcdefghijklmnopqrstuvwxyz_") == ""
	return value != "" && value != "true" && value != "false" && !isVariable && !hasAnyPrefix(value, "${", "{", "%(", "$(")
}

// hasLoginInURL finds "://user:password@", or a token in the place of the user.
func hasLoginInURL(text string) bool {
	const shortestToken = 20
	for _, rest, found := strings.Cut(text, "://"); found; _, rest, found = strings.Cut(rest, "://") {
		end := strings.IndexAny(rest, "/ \t\r\n\"")
		if end < 0 {
			end = len(rest)
		}
		at := strings.LastIndexByte(rest[:end], '@')
		if at < 0 {
			continue
		}
		user, password, _ := strings.Cut(rest[:at], ":")
		if isWrittenOut(password) || len(user) >= shortestToken && isWrittenOut(user) {
			return true
		}
	}
	return false
}
