package secret

import (
	"bytes"
	"crypto/rand"
)

// Scramble returns a copy of content with a random placeholder for each of finds.
// It is for files that never come home, so that no value has to be put back.
func Scramble(content []byte, finds []Find) []byte {
	key := []byte(rand.Text())
	masked := bytes.Clone(content)
	for _, find := range finds {
		copy(masked[find.Start:find.End], Placeholder(key, find, content[find.Start:find.End]))
	}
	return masked
}
