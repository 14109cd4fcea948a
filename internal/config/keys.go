package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ferry/ferry/internal/fault"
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

func (c *Config) userKeys(doc *document) []key {
	return slices.Concat([]key{
		{name: "registry", set: setPath(&c.registry.path, doc.path)},
		{name: "door", set: setText(&c.registry.door)},
		{name: "require_roles", set: addList(&c.registry.requireRoles, nil)},
		{name: "run", keys: c.Run.keys(doc.path)},
		{name: "gc", keys: []key{
			{name: "max_age", set: setDuration(&c.GC.MaxAge)},
			{name: "budget", set: setSize(&c.GC.Budget)},
		}},
		{name: "nodes", keys: new(Node).keys(""), named: func(name string, table map[string]any) error {
			return c.readNode(doc, name, table)
		}},
	}, c.Agents.keys(doc), c.Toolchains.keys(doc), c.Cluster.keys(doc))
}

// keys takes the path of the file that is being read, or "".
func (r *Run) keys(origin string) []key {
	return slices.Concat([]key{
		{name: "on", set: setText(&r.On)},
		{name: "history", set: setHistory(&r.History)},
		{name: "max_size", set: setSize(&r.MaxSize)},
		{name: "timeout", set: setDuration(&r.Timeout)},
		{name: "include", set: addGlobs(&r.Include, lettingThrough)},
		{name: "withhold", set: addGlobs(&r.Withhold, withholding)},
		{name: "allow", set: addGlobs(&r.Allow, lettingThrough)},
		{name: "no_project_config", set: setSwitch(&r.NoProjectConfig)},
		{name: "env", set: addList(&r.Env, checkVariable)},
		{name: "hold", set: setSwitch(&r.Hold)},
		{name: "strict", set: setSwitch(&r.Strict)},
		{name: "fresh", set: setSwitch(&r.Fresh)},
		{name: "idle", set: setDuration(&r.Idle)},
	}, r.Layout.keys(origin), r.Sandbox.keys(origin), r.Network.keys(origin), r.Agent.keys(origin), r.Tools.keys(origin))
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

func setText(to *string) func(any) error {
	return func(value any) (err error) {
		*to, err = asText(value)
		*to = strings.TrimSpace(*to)
		return err
	}
}

func setPath(to *string, origin string) func(any) error {
	return func(value any) error {
		path, err := asText(value)
		if err == nil {
			*to, err = homePath(path, origin)
		}
		return err
	}
}

func setHistory(to *string) func(any) error {
	return func(value any) error {
		text, err := asQuantity(value, `"auto", "full", "none" or a number of commits`)
		if err == nil {
			*to = strings.ToLower(strings.TrimSpace(text))
			_, err = ParseHistory(text)
		}
		return err
	}
}

func setSize(to *int64) func(any) error {
	return func(value any) error {
		text, err := asQuantity(value, `a size such as "4GiB"`)
		if err != nil {
			return err
		}
		if *to, err = ParseSize(text); err == nil && *to == 0 {
			return fault.New(fault.Usage, "the size must be more than 0").WithHint("leave it out for the default")
		}
		return err
	}
}

func setDuration(to *time.Duration) func(any) error {
	return func(value any) error {
		text, err := asQuantity(value, `a duration such as "30m"`)
		if err == nil {
			*to, err = ParseDuration(text)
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

func setSwitch(to **bool) func(any) error {
	return func(value any) error {
		if text, ok := value.(variable); ok {
			switch strings.ToLower(string(text)) {
			case "1", "true", "yes", "on":
				value = true
			case "0", "false", "no", "off":
				value = false
			default:
				return fault.New(fault.Usage, "%q is neither true nor false", text).WithHint("set it to 1 or 0")
			}
		}
		on, ok := value.(bool)
		if !ok {
			return wrongType(value, "true or false without quotes")
		}
		*to = &on
		return nil
	}
}

// addList appends a list's entries, each passed by check if there is one.
// A variable separates them by commas.
func addList(to *[]string, check func(string) error) func(any) error {
	return func(value any) error {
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
			if err == nil && check != nil {
				err = check(text)
			}
			if err != nil {
				return within("entry "+strconv.Itoa(i+1), err)
			}
			*to = append(*to, text)
		}
		return nil
	}
}

func checkVariable(entry string) error {
	if name, _, _ := strings.Cut(entry, "="); name == "" || strings.Contains(name, " ") {
		return fault.New(fault.Usage, "%q is not the name of a variable", name).WithHint("write NAME or NAME=VALUE")
	}
	return nil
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
