package config

import (
	"regexp"
	"sync"
)

// lazyPattern compiles a pattern at its first use, since a trip starts ferry several times.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
