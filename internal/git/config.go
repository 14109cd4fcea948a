package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Setting is one line of config. Its Key has its section and name in lower case.
type Setting struct{ Key, Value string }

// Config is all settings, weakest first.
type Config []Setting

// Config returns the settings in force.
func (r Runner) Config(ctx context.Context) (Config, error) {
	out, err := r.withoutLocale().Output(ctx, "", "config", "-z", "--list", "--includes")
	var config Config
	for _, record := range records(out) {
		key, value, hasValue := strings.Cut(record, "\n")
		if !hasValue {
			value = "true"
		}
		config = append(config, Setting{key, value})
	}
	return config, err
}

// Get returns the value in force, or "".
func (c Config) Get(key string) (value string) {
	for _, setting := range c {
		if setting.Key == key {
			value = setting.Value
		}
	}
	return value
}

// Has reports whether key is set, even to "".
func (c Config) Has(key string) bool {
	return slices.ContainsFunc(c, func(setting Setting) bool { return setting.Key == key })
}

// Bool reads a value as git does.
func (c Config) Bool(key string) bool {
	switch strings.ToLower(c.Get(key)) {
	case "", "false", "no", "off", "0":
		return false
	}
	return true
}

// Path returns a setting that names a file, made absolute, or "". A value that
// starts with ":(optional)" and names no file unsets it, as in git from 2.52 on.
func (r *Repo) Path(ctx context.Context, config Config, key string) string {
	value, optional := strings.CutPrefix(config.Get(key), ":(optional)")
	path := r.expand(ctx, value)
	if optional {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return ""
		}
	}
	return path
}

// expand makes a path of git's config absolute.
func (r *Repo) expand(ctx context.Context, path string) string {
	if strings.HasPrefix(path, "~/") {
		path = os.Getenv("HOME") + path[1:]
	} else if strings.HasPrefix(path, "~") || strings.HasPrefix(path, "%(") {
		// Git itself fails on a path that it cannot expand, so none is lost here.
		path, _ = r.WithConfig("ferry.path="+path).Line(ctx, "", "config", "--type=path", "--get", "ferry.path")
	}
	if path != "" && !filepath.IsAbs(path) {
		path = filepath.Join(r.Root, path)
	}
	return path
}
