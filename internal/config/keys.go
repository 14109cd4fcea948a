package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/settings"
)

// A key is one setting, bound to the place where its value goes. set takes a
// value as the TOML decoder gives it, or a variable.
type key struct {
	name string
	set  func(value any) error
	// A table has these in place of set: its keys, or for a table of named
	// tables such as [nodes], the function that takes each.
	keys  []key
	named func(name string, table map[string]any) error
}

// A variable is the text of a FERRY_* variable, which has no types.
type variable string

func (c *Config) userKeys(doc *document, run *layer) []key {
	return slices.Concat([]key{
		{name: "registry", set: setPath(&c.registry.path, doc.path)},
		{name: "door", set: setText(&c.registry.door)},
		{name: "require_roles", set: addList(&c.registry.requireRoles, nil)},
		{name: "notify_command", set: func(value any) (err error) {
			c.NotifyCommand, err = asScript(value)
			return err
		}},
		{name: "run", keys: run.keys()},
		{name: "gc", keys: []key{
			{name: "max_age", set: setDuration(&c.GC.MaxAge)},
			{name: "budget", set: setSize(&c.GC.Budget)},
		}},
		{name: "nodes", keys: new(Node).keys(""), named: func(name string, table map[string]any) error {
			return c.readNode(doc, name, table)
		}},
	}, c.Agents.keys(doc), c.Toolchains.keys(doc), c.Cluster.keys(doc))
}

func (n *Node) keys(origin string) []key {
	return []key{
		{name: "ssh", set: func(value any) error {
			if err := setText(&n.SSH)(value); err != nil {
				return err
			}
			_, _, _, err := ParseDestination(n.SSH)
			return err
		}},
		{name: "address", set: setText(&n.Address)},
		{name: "identity", set: setPath(&n.Identity, origin)},
		{name: "ssh_config", set: func(value any) error {
			if value == noSSHConfig {
				return setText(&n.SSHConfig)(value)
			}
			return setPath(&n.SSHConfig, origin)(value)
		}},
		{name: "dir", set: setText(&n.Dir)},
		{name: "path", set: setText(&n.Path)},
		{name: "roles", set: addList(&n.Roles, nil)},
		{name: "max_runs", set: setCount(&n.MaxRuns)},
	}
}

// apply hands each value of the table at path to its key, in the file's order,
// and refuses a key that is not among keys.
func (d *document) apply(path []string, table map[string]any, keys []key) error {
	for _, name := range d.inOrder(path, table) {
		here := append(slices.Clip(path), name)
		i := slices.IndexFunc(keys, func(k key) bool { return k.name == name })
		if i < 0 {
			return d.unknownKey(here, keys)
		}
		if err := d.applyKey(here, table[name], keys[i]); err != nil {
			return err
		}
	}
	return nil
}

func (d *document) applyKey(path []string, value any, k key) error {
	if k.set != nil {
		return d.blame(path, k.set(value))
	}
	table, ok := value.(map[string]any)
	if !ok {
		return d.blame(path, wrongType(value, "a table, written ["+dotted(path)+"]"))
	}
	if k.named == nil {
		return d.apply(path, table, k.keys)
	}
	for _, name := range d.inOrder(path, table) {
		entry, ok := table[name].(map[string]any)
		if !ok {
			return d.blame(append(path, name), wrongType(table[name], "a table, written ["+dotted(path)+".NAME]"))
		}
		if err := k.named(name, entry); err != nil {
			return err
		}
	}
	return nil
}

func (d *document) inOrder(path []string, table map[string]any) []string {
	names := slices.Sorted(maps.Keys(table))
	slices.SortStableFunc(names, func(a, b string) int {
		return d.offsets[dotted(append(slices.Clip(path), a))] - d.offsets[dotted(append(slices.Clip(path), b))]
	})
	return names
}

func asText(value any) (string, error) {
	if v, ok := value.(variable); ok {
		value = string(v)
	}
	text, ok := value.(string)
	if !ok {
		return "", wrongType(value, "text in quotes")
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		return "", fault.New(fault.Usage, "%q holds a control character", text).
			WithHint("a backslash starts an escape in double quotes; single quotes keep it")
	}
	return text, nil
}

// asQuantity takes a number as well as text.
func asQuantity(value any, want string) (string, error) {
	switch v := value.(type) {
	case int64:
		return strconv.FormatInt(v, 10), nil
	case string, variable:
		return asText(v)
	}
	return "", wrongType(value, want)
}

func asTrimmedText(value any) (string, error) {
	text, err := asText(value)
	return strings.TrimSpace(text), err
}

func asSwitch(value any) (bool, error) {
	switch v := value.(type) {
	case bool:
		return v, nil
	case variable:
		switch strings.ToLower(string(v)) {
		case "1", "true", "yes", "on":
			return true, nil
		case "0", "false", "no", "off":
			return false, nil
		}
		return false, fault.New(fault.Usage, "%q is neither true nor false", v).WithHint("set it to 1 or 0")
	}
	return false, wrongType(value, "true or false without quotes")
}

// eachEntry calls take with each entry of a list. A variable separates them by commas.
func eachEntry(value any, take func(text string) error) error {
	items, ok := value.([]any)
	if text, isVariable := value.(variable); isVariable {
		for item := range strings.SplitSeq(string(text), ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	} else if !ok {
		return wrongType(value, `a list such as ["a", "b"]`)
	}
	for i, item := range items {
		text, err := asText(item)
		if err == nil {
			err = take(text)
		}
		if err != nil {
			return within("entry "+strconv.Itoa(i+1), err)
		}
	}
	return nil
}

func setText(to *string) func(any) error {
	return func(value any) (err error) {
		*to, err = asTrimmedText(value)
		return err
	}
}

func setSwitch(to *bool) func(any) error {
	return func(value any) (err error) {
		*to, err = asSwitch(value)
		return err
	}
}

func setSize(to *int64) func(any) error {
	return setQuantity(to, settings.ExpectedSize, settings.ParsePositiveSize)
}

func setDuration(to *time.Duration) func(any) error {
	return setQuantity(to, settings.ExpectedDuration, settings.ParseDuration)
}

func setQuantity[T any](to *T, want string, parse func(string) (T, error)) func(any) error {
	return func(value any) error {
		text, err := asQuantity(value, want)
		if err == nil {
			*to, err = parse(text)
		}
		return err
	}
}

// addList appends a list's entries, each passed by check if there is one.
func addList(to *[]string, check func(string) error) func(any) error {
	return func(value any) error {
		return eachEntry(value, func(text string) error {
			*to = append(*to, text)
			if check == nil {
				return nil
			}
			return check(text)
		})
	}
}

func setPath(to *string, origin string) func(any) error {
	return func(value any) error {
		path, err := asText(value)
		if err == nil {
			*to, err = settings.PathInConfig(path, origin)
		}
		return err
	}
}

func setCount(to *int) func(any) error {
	return func(value any) error {
		n, ok := value.(int64)
		if !ok {
			return wrongType(value, "a whole number without quotes")
		}
		if n < 1 || int64(int(n)) != n {
			return fault.New(fault.Usage, "%d is out of range", n).WithHint("give 1 or more, or leave it out for no limit")
		}
		*to = int(n)
		return nil
	}
}

func wrongType(value any, want string) error {
	found := "a date or time"
	switch value.(type) {
	case string:
		found = "text"
	case int64:
		found = "a number"
	case float64:
		found = "a fraction"
	case bool:
		found = "true or false"
	case []any:
		found = "a list"
	case map[string]any:
		found = "a table"
	}
	return fault.New(fault.Usage, "expected %s, found %s", want, found).WithHint("mend that line, or remove it")
}
