package settings

import (
	"testing"
	"time"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "010": 10, "12b": 12, "500M": 500 << 20, "4GiB": 4 << 30, " 1.5 gi ": 3 << 29, "2kB": 2000, "1T": 1 << 40,
		"9223372036854775807": 1<<63 - 1,
		"":                    -1, "G": -1, "-1": -1, "1.5": -1, "1,5G": -1, "1.2.3K": -1, "1e3": -1, "1GiBs": -1, "9000000T": -1,
	} {
		if got, err := ParseSize(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("ParseSize(%q) = %d, %v", text, got, err)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "7d": 168 * time.Hour, "0.5d": 12 * time.Hour, "1d1h30m": 25*time.Hour + 30*time.Minute,
		"": -1, "30": -1, "d": -1, "-1s": -1, "1d-1h": -1, "7days": -1, "999999d": -1, "106751d24h": -1,
		"106751d": MaxDuration,
	} {
		if got, err := ParseDuration(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("ParseDuration(%q) = %v, %v", text, got, err)
		}
	}
}

func TestParseHistory(t *testing.T) {
	const refused = -9
	for text, want := range map[string]int{
		"auto": HistoryAuto, "": HistoryAuto, "Full": HistoryFull, "none": HistoryNone, "12": 12,
		"0": refused, "-1": refused, "all": refused,
	} {
		if got, err := ParseHistory(text); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("ParseHistory(%q) = %d, %v", text, got, err)
		}
	}
}
