package secret

import (
	"regexp"
	"strings"
	"testing"
)

func TestAPlaceholderHasTheShapeOfItsValue(t *testing.T) {
	const capitals, hex = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", "0123456789abcdef"
	uuid := random(1, hex, 8) + "-" + random(2, hex, 4) + "-" + random(3, hex, 4) + "-" + random(4, hex, 4) + "-" + random(5, hex, 12)
	for _, c := range []struct{ text, shape string }{
		{githubToken(), `ghp_[a-z0-9]{36}`},
		{"AKIA" + random(1, capitals, 16), `AKIA[A-Z2-7]{16}`},
		{"SG." + random(1, letters, 22) + "." + random(2, letters, 43), `SG\.\w{22}\.\w{43}`},
		{"secret: " + random(1, hex, 64), `secret: [0-9a-f]{64}`},
		{"token: " + uuid, `token: [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`},
		{"api_key: " + encoded(random(1, letters, 32)), `api_key: \w{43}=`},
		{"url: postgres://app:" + madeUp["«random»"] + "@db/app", `url: postgres://app:\w{12}@db/app`},
		{armoured("PRIVATE KEY", "", 2), `-----BEGIN [A-Z ]+-----\n(\w{64}\n){2}-----END [A-Z ]+-----\n`},
	} {
		got := masked(c.text, Search([]byte(c.text), Uncommitted))
		if got == c.text || !regexp.MustCompile("^"+c.shape+"$").MatchString(got) {
			t.Errorf("got %q, want another text like %s", got, c.shape)
		}
		if wide := asUTF16(c.text); masked(wide, Search([]byte(wide), Uncommitted)) == wide {
			t.Errorf("%s is not masked in UTF-16", c.shape)
		}
	}
}

func TestAPlaceholderDependsOnTheKeyAndTheValue(t *testing.T) {
	placeholder := func(key, value string) string {
		return string(Placeholder([]byte(key), Find{Rule: rulePassword}, []byte(value)))
	}
	for _, length := range []int{6, 8, 12, 40} {
		value := random(1, letters, length)
		first := placeholder("a", value)
		if first != placeholder("a", strings.Clone(value)) || first == placeholder("b", value) ||
			first == placeholder("a", random(2, letters, length)) {
			t.Errorf("%d bytes: %q is unstable or shared", length, first)
		}
	}
}
