package agent

import (
	"bytes"

	"github.com/ferry/ferry/internal/secret"
)

// shortestKey is the length below which a key may be a common word, and is not looked for.
const shortestKey = 12

// screen returns content as it may travel, with its secrets masked, or false if it
// is withheld. It judges content under each of paths, and calls it shown to the user.
func (k *Kit) screen(shown string, content []byte, paths ...string) ([]byte, bool) {
	for _, key := range k.access.Keys {
		if len(key.Secret) >= shortestKey && bytes.Contains(content, []byte(key.Secret)) {
			k.say("withheld %s (it holds %s)", shown, key.Name)
			return nil, false
		}
	}
	if k.rules.Allowed(paths[0]) {
		return content, true
	}
	var finds []secret.Find
	for _, path := range paths {
		ruling := k.rules.Examine(path, secret.Uncommitted, content)
		if ruling.Rule != "" {
			k.say("withheld %s (%s)", shown, ruling.Rule)
			return nil, false
		}
		if len(ruling.Finds) > len(finds) {
			finds = ruling.Finds
		}
	}
	return k.mask(shown, content, finds), true
}

// mask returns content with a placeholder for each find.
func (k *Kit) mask(shown string, content []byte, finds []secret.Find) []byte {
	if len(finds) == 0 {
		return content
	}
	k.say("masked a secret in %s (%s)", shown, finds[0].Rule)
	return secret.Scramble(content, finds)
}

// maskText masks the run's own keys, and what the secret rules find, in text that has to travel.
func (k *Kit) maskText(shown string, text []byte) []byte {
	for _, key := range k.access.Keys {
		if len(key.Secret) >= shortestKey && bytes.Contains(text, []byte(key.Secret)) {
			k.say("masked a secret in %s (%s)", shown, key.Name)
			text = bytes.ReplaceAll(text, []byte(key.Secret), bytes.Repeat([]byte("x"), len(key.Secret)))
		}
	}
	return k.mask(shown, text, secret.Search(text, secret.Uncommitted))
}

// maskSettings masks the secrets among settings in the format of file. One secret must not cost the agent its rules or its provider.
func (k *Kit) maskSettings(shown, file string, values table) table {
	// A value alone is seen without the escapes of its format, and in the whole text it is seen beside its name.
	values = overlay(nil, values, func(text string) []string { return []string{string(k.maskText(shown, []byte(text)))} }).(table)
	content, err := encode(file, values)
	if err != nil {
		return values // Furnish says so
	}
	masked := k.maskText(shown, content)
	if bytes.Equal(masked, content) {
		return values
	}
	values, err = decode(file, masked)
	if err != nil {
		k.say("withheld %s, which cannot be read once its secret is masked", shown)
		return table{}
	}
	return values
}
