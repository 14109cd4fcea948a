//go:build linux

package sys

import (
	"slices"
	"strings"
)

// DefaultPath serves where there is no PATH.
const DefaultPath = "/usr/local/bin:/usr/bin:/bin"

// Getenv returns the last setting of a variable in env.
func Getenv(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// LastOfEach keeps the last setting of each variable, as os/exec does.
func LastOfEach(env []string) []string {
	var kept []string
	seen := map[string]bool{}
	for _, variable := range slices.Backward(env) {
		if name, _, _ := strings.Cut(variable, "="); !seen[name] {
			seen[name] = true
			kept = append(kept, variable)
		}
	}
	slices.Reverse(kept)
	return kept
}
