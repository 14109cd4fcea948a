package secret

import "bytes"

// isDefaults recognises a file of default variables that a project publishes on purpose, as Symfony, Vite and
// Next.js projects do. Something in it must show that it is such a file, and no line may look like a secret.
func isDefaults(content []byte) bool {
	isMeant := holds(content, "###> symfony/")
	for line := range bytes.Lines(content) {
		line = bytes.TrimPrefix(bytes.TrimSpace(line), []byte("export "))
		name, value, isSet := bytes.Cut(line, []byte("="))
		value, _, _ = bytes.Cut(value, []byte(" #"))
		value = bytes.Trim(value, "\"' \t")
		switch {
		case len(line) == 0 || line[0] == '#' && !isSet:
		case !isSet:
			return false
		case holdsFold(value, "changeme", "changethis", "changeit", "change_me", "change-me", "your-", "your_", "/your/"):
			isMeant = true
		case len(value) >= 12 && looksRandom(value), namesLogin(name) && len(value) > 0 && !isReference(value) && !isImageDefault(value):
			return false
		case hasAnyPrefix(string(name), "VITE_", "NEXT_PUBLIC_", "REACT_APP_", "VUE_APP_", "EXPO_PUBLIC_", "NUXT_PUBLIC_", "PUBLIC_"):
			isMeant = true // the build publishes these to every visitor
		}
	}
	return isMeant && len(fileContext{logins: true}.find(content)) == 0
}

func namesLogin(name []byte) bool {
	return holdsFold(name, "pass", "pw", "secret", "token", "key", "auth", "cred", "salt", "pin") && !namesNoSecret(lastWord(name), false)
}

// isImageDefault recognises the passwords that the manuals of container images suggest.
func isImageDefault(value []byte) bool {
	return isOneOf(value, "postgres", "mysql", "root", "admin", "guest", "password", "example", "true", "false")
}
