package toolchain

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A cargoTable is a [source.NAME] or [registries.NAME] of Cargo's config, less what must not be seen inside.
type cargoTable struct {
	kind, name string
	// lines are its settings other than replace-with. located says that one of them tells where the source is.
	lines       string
	located     bool
	replaceWith string
}

// copyCargoSources copies the user's mirrors from Cargo's config, since Cargo finds its cache by them. The rest of that
// config may hold tokens, and name programs that are not lent. A source without a location is left out, and so is a
// replacement by a missing source, since Cargo would fail at either.
func (s *survey) copyCargoSources(root string) {
	config := cmp.Or(readSettings(filepath.Join(root, "config")), readSettings(filepath.Join(root, "config.toml")))
	tables := slices.DeleteFunc(s.readCargoTables(config), func(t cargoTable) bool { return !t.located })
	var kept strings.Builder
	for _, t := range tables {
		if slices.ContainsFunc(tables, func(other cargoTable) bool { return other.name == t.replaceWith }) || t.replaceWith == cratesIO {
			t.lines += "replace-with = " + strconv.Quote(t.replaceWith) + "\n"
		}
		if t.lines != "" {
			kept.WriteString("[" + t.kind + "." + strconv.Quote(t.name) + "]\n" + t.lines)
		}
	}
	if kept.Len() > 0 {
		s.kit.Files["~/.cargo/config.toml"] = kept.String()
	}
}

// cratesIO is the source whose location is built in.
const cratesIO = "crates-io"

func (s *survey) readCargoTables(config string) (tables []cargoTable) {
	for line := range strings.Lines(keepTables(config, "source", "registries")) {
		if line[0] == '[' {
			kind, name, _ := strings.Cut(strings.Trim(line, "[] \t\n"), ".")
			name = cargoName(cmp.Or(leadingString(name), name))
			tables = append(tables, cargoTable{kind: kind, name: name, located: name == cratesIO})
			continue
		}
		t := &tables[len(tables)-1]
		key, value, _ := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		value = leadingString(value)
		switch key {
		case "replace-with":
			t.replaceWith = cargoName(value)
			continue
		case "registry", "index", "git", "directory", "local-registry":
			value = s.cargoLocation(value)
			t.located = t.located || value != "" && t.name != ""
		case "protocol", "branch", "tag", "rev":
		default:
			continue
		}
		if value != "" {
			t.lines += key + " = " + strconv.Quote(value) + "\n"
		}
	}
	return tables
}

// cargoName returns a source's name, or "" if it may hold a password: `cargo vendor` names one by its URL.
func cargoName(name string) string {
	if strings.Contains(name, "@") {
		return ""
	}
	return name
}

// cargoLocation returns a URL without its credentials, a folder that is seen inside, or "".
func (s *survey) cargoLocation(location string) string {
	if folder := strings.TrimPrefix(location, "file://"); filepath.IsAbs(folder) {
		if real, err := filepath.EvalSymlinks(folder); err != nil || !s.Shown(real) {
			return ""
		}
		return location
	}
	address, err := url.Parse(location)
	// An "@" beyond the host is a password with a "/", "?" or "#" in it, which has been misread.
	if err != nil || address.Host == "" || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
		return ""
	}
	user := address.User
	address.User = nil
	address.RawQuery = ""
	address.Fragment = ""
	// Over SSH the user's name is no secret, and lockfiles have it in the URL.
	if user != nil && address.Scheme == "ssh" {
		address.User = url.User(user.Username())
	}
	return address.String()
}

// leadingString returns the value of the one-line TOML string that text starts with, or "".
func leadingString(text string) string {
	text = strings.TrimSpace(text)
	if rest, literal := strings.CutPrefix(text, "'"); literal {
		value, _, _ := strings.Cut(rest, "'")
		return value
	}
	quoted, _ := strconv.QuotedPrefix(text)
	value, _ := strconv.Unquote(quoted)
	return value
}
