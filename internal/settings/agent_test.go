package settings

import "testing"

func TestParseMaxTokens(t *testing.T) {
	const refused = -9
	for text, want := range map[string]int64{
		"80000": 80_000, "200k": 200_000, "200K": 200_000, " 1.5M ": 1_500_000, "2m": 2_000_000, "0": noTokenLimit,
		"": refused, "k": refused, "-1": refused, "1.5": refused, "0.0001k": refused, "1e6": refused, "1,000": refused, "5kb": refused,
		"1.2.3k": refused, "lots": refused, "9999999M": refused,
	} {
		if got, err := parseMaxTokens(text); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("parseMaxTokens(%q) = %d, %v", text, got, err)
		}
	}
}
