package settings

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
)

// The depths of history that are not a number of commits.
const (
	HistoryAuto = 0
	HistoryFull = -1
	HistoryNone = -2
)

const day = 24 * time.Hour

// What a config takes for a size and for a duration, in the words of an error message.
const (
	ExpectedSize     = `a size such as "4GiB"`
	ExpectedDuration = `a duration such as "30m"`
)

// MaxDuration stands for any longer duration, so that no sum with one can overflow,
// not even where Kubernetes counts seconds in 32 bits.
const MaxDuration = 50 * 365 * day

// ParseHistory reads auto, full, none or a number of commits. "" is auto.
func ParseHistory(text string) (depth int, err error) {
	word := strings.ToLower(strings.TrimSpace(text))
	switch word {
	case "auto", "":
		return HistoryAuto, nil
	case "full":
		return HistoryFull, nil
	case "none":
		return HistoryNone, nil
	}
	commits, err := strconv.ParseInt(word, 10, 32)
	if err != nil || commits < 1 {
		return 0, fault.New(fault.Usage, "%q is not an amount of history", text).
			WithHint("write auto, full, none, or a number of commits from 1 up")
	}
	return int(commits), nil
}

// ParseSize reads a number of bytes with an optional unit, in any letter case.
// As in GNU tools, K, M, G, T and KiB… are powers of 1024, and KB… powers of 1000.
func ParseSize(text string) (int64, error) {
	number, unit := cutNumber(strings.ToLower(strings.TrimSpace(text)))
	if size, ok := scale(number, sizeUnit(strings.TrimSpace(unit))); ok && (unit != "" || !strings.Contains(number, ".")) {
		return size, nil
	}
	return 0, fault.New(fault.Usage, "%q is not a size", text).WithHint("write it like 500M, 1.5GiB or a whole number of bytes")
}

// ParsePositiveSize is ParseSize for a limit that cannot be 0.
func ParsePositiveSize(text string) (int64, error) {
	size, err := ParseSize(text)
	if err == nil && size == 0 {
		err = fault.New(fault.Usage, "the size must be more than 0").WithHint("leave it out for the default")
	}
	return size, err
}

// sizeUnit returns zero for an unknown unit.
func sizeUnit(unit string) int64 {
	if unit == "" || unit == "b" {
		return 1
	}
	power := strings.IndexByte("kmgt", unit[0]) + 1
	switch {
	case power == 0:
		return 0
	case unit[1:] == "b":
		return int64(math.Pow10(3 * power))
	case strings.HasPrefix("ib", unit[1:]):
		return 1 << (10 * power)
	}
	return 0
}

// ParseDuration reads what time.ParseDuration does, and days: "90s", "1h30m", "7d", "1d12h".
// It refuses a negative one, and any number but 0 without a unit.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.TrimSpace(text)
	var days int64
	ok := !strings.HasPrefix(rest, "-")
	if number, unit := cutNumber(rest); strings.HasPrefix(unit, "d") {
		days, ok = scale(number, int64(day))
		if rest = unit[1:]; rest == "" {
			rest = "0"
		}
	}
	hours, err := time.ParseDuration(rest)
	if total := time.Duration(days) + hours; ok && err == nil && hours >= 0 && total >= 0 {
		return min(total, MaxDuration), nil
	}
	return 0, fault.New(fault.Usage, "%q is not a duration", text).WithHint("write a number with a unit, like 90s, 30m, 1h30m or 7d")
}

func cutNumber(text string) (number, rest string) {
	rest = strings.TrimLeft(text, "0123456789.")
	return text[:len(text)-len(rest)], rest
}

// scale multiplies a decimal number by unit, exactly, and rounds down.
func scale(number string, unit int64) (int64, bool) {
	exact, ok := new(big.Rat).SetString(number)
	if !ok || unit == 0 {
		return 0, false
	}
	whole := new(big.Int).Mul(exact.Num(), big.NewInt(unit))
	whole.Quo(whole, exact.Denom())
	return whole.Int64(), whole.IsInt64()
}
