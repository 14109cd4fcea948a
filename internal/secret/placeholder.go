package secret

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
)

// Every placeholder starts with one of these words, by which people and scanners recognise it. Gitleaks also skips
// a value with "false" in it.
const (
	placeholderWord      = "false"
	longPlaceholderWord  = placeholderWord + "key"
	shortPlaceholderWord = "xxx"
	hexPlaceholderWord   = "fa15e000"
)

// Placeholder returns the text that replaces value, the bytes of find. It consists of a word, up to eight
// characters of an HMAC of value under key, and filler. It is the same for the same key, rule and value, and no
// rule finds it.
//
// It has value's length and encoding. A token keeps its letter case, and the dots and dashes of its format. Its
// issuer's prefix also stays, since that is not part of the find. For a password, it shows only whether that was
// hexadecimal.
func Placeholder(key []byte, find Find, value []byte) []byte {
	text := value
	low, width := 0, 1
	if len(value)%2 == 0 && bytes.IndexByte(value, 0) >= 0 {
		width = 2
		if bytes.IndexByte(value, 0)%2 == 0 {
			low = 1
		}
		text = appendNarrowed(nil, value, low)
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(value)
	masked := make([]byte, len(value))
	for i, c := range placeholderText(text, isByContext(find.Rule), mac.Sum(nil)) {
		masked[i*width+low] = c
	}
	return masked
}

func placeholderText(value []byte, byContext bool, sum []byte) []byte {
	const tagLength = 8
	word := longPlaceholderWord
	alphabet := "abcdefghijklmnopqrstuvwxyz234567"
	filling := byte('x')
	isHex := len(value) >= 24 && hasOnly(value, hexadecimal|dash)
	switch {
	case len(value) < 8:
		word = shortPlaceholderWord[:min(len(value), len(shortPlaceholderWord))]
	case len(value) < 16:
		word = placeholderWord
	case isHex && byContext:
		// Programs decode such a key, so it stays hexadecimal. A service's token gets the usual word instead,
		// or scanners would still recognise its shape.
		word = hexPlaceholderWord
		alphabet = "0123456789abcdef"
		filling = '0'
	}
	masked := append(make([]byte, 0, len(value)), word...)
	tag := sum[:tagLength]
	for i := len(masked); i < len(value); i++ {
		switch {
		case len(value) >= 24 && (!byContext || isHex) && isSeparator(value, i, isHex):
			masked = append(masked, value[i])
		case len(tag) > 0:
			masked = append(masked, alphabet[int(tag[0])%len(alphabet)])
			tag = tag[1:]
		case value[i] == '=' && hasOnly(value[i:], padding):
			masked = append(masked, '=')
		default:
			masked = append(masked, filling)
		}
	}
	if len(value) >= 16 && hasAny(value, uppercase) && !hasAny(value, lowercase) {
		return bytes.ToUpper(masked)
	}
	return masked
}

// isSeparator reports whether value[i] belongs to the token's format rather than to its random part.
func isSeparator(value []byte, i int, isHex bool) bool {
	switch value[i] {
	case '.', ':', '@', '|', '$':
		return true
	case '\\':
		return i+1 < len(value) && value[i+1] == '/'
	case '/':
		return value[i-1] == '\\' && i > len(longPlaceholderWord)
	case '-':
		return isHex || spanBack(value[:i], digit) >= 6 || !hasAny(value, lowercase)
	}
	return false
}
