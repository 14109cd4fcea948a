package secret

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"math/rand/v2"
	"testing"
	"unicode/utf16"
)

// Every secret here is made up at run time, so that these files pass the scan themselves.

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

func random(seed uint64, alphabet string, n int) string {
	source := rand.New(rand.NewPCG(seed, 0))
	text := make([]byte, n)
	for i := range text {
		text[i] = alphabet[source.IntN(len(alphabet))]
	}
	return string(text)
}

func githubToken() string { return "ghp_" + random(1, letters, 36) }

func armoured(label, headers string, lines int) string {
	text := "-----BEGIN " + label + "-----\n" + headers
	for i := range lines {
		text += random(1<<16+uint64(i), letters+"+/", 64) + "\n"
	}
	return text + "-----END " + label + "-----\n"
}

func privateKey() string { return armoured("RSA PRIVATE KEY", "", 25) }

var (
	certificate  = armoured("CERTIFICATE", "", 20)
	sshPublicKey = "ssh-ed25519 AAAA" + random(1, letters, 64) + " me@laptop\n"
)

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func asUTF16(text string) string {
	var raw []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		raw = append(raw, byte(unit), byte(unit>>8))
	}
	return string(raw)
}

func binaryKeys(t *testing.T) (private, public string) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	privateDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	publicDER, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		t.Fatal(err)
	}
	return string(privateDER), string(publicDER)
}

var standings = []Standing{Uncommitted, Committed, Pushed}

// judge returns why a file is withheld, or else the rule and line of its first find.
func judge(rules *Rules, path, content string, standing Standing) Verdict {
	ruling := rules.Examine(path, standing, []byte(content))
	if len(ruling.Finds) > 0 {
		return Verdict{Rule: ruling.Finds[0].Rule, Line: ruling.Finds[0].Line}
	}
	return ruling.Verdict
}

// masked returns content with a placeholder for each find.
func masked(content string, finds []Find) string {
	text := []byte(content)
	for _, find := range finds {
		copy(text[find.Start:find.End], Placeholder([]byte("key"), find, []byte(content[find.Start:find.End])))
	}
	return string(text)
}
