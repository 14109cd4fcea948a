package serve

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/settings"
)

// Options are the flags of `ferry run`. One that is left out takes its value from the variables and the config, and lists add to those.
type Options struct {
	Structured
	// flags has the rest, which come from the table in package settings, and given has their rows.
	flags settings.Values
	given []settings.Option
}

// Structured are the options whose flags take text with separators in it.
type Structured struct {
	// Env passes variables.
	Env Variables `json:"env,omitempty"`
	// Sources are more trees to copy beside the checkout. Their edits come home too.
	Sources []Source `json:"sources,omitempty"`
	// Mounts are folders of the node's, shown with no copy. Nothing in them is withheld.
	Mounts []Mount `json:"mounts,omitempty"`
	// Files are read-only files under /workspace.
	Files []File `json:"files,omitempty"`
	// Syncs are folders outside the checkout that go out and come back.
	Syncs []Sync `json:"syncs,omitempty"`
}

// Variables has a value for each name. null stands for the value that the variable has in the server.
type Variables map[string]*string

// Source is one more tree.
type Source struct {
	// Path is its folder here.
	Path string `json:"path"`
	// Name is its place under /workspace, such as "lib" or "a/b".
	Name string `json:"name,omitempty"`
}

// Mount is a folder of the node's.
type Mount struct {
	// Path is the folder there.
	Path string `json:"path"`
	// Name is its place under /workspace.
	Name string `json:"name,omitempty"`
	// Writable still leaves .git, .agents and .codex read-only. What is written cannot be held or undone.
	Writable bool `json:"writable,omitempty"`
}

// File is one read-only file.
type File struct {
	// Path names the file to send. Without one, Content is sent.
	Path string `json:"path,omitempty"`
	// Content is the file's bytes.
	Content []byte `json:"content,omitempty"`
	// Dest is its place under /workspace, outside every source.
	Dest string `json:"dest"`
}

// Sync is a folder outside the checkout.
type Sync struct {
	// Dir is the folder here.
	Dir string `json:"path"`
	// Dest is a path under /workspace, one that starts with "~/", or an absolute one. The default is the folder's own.
	Dest string `json:"dest,omitempty"`
}

// FlagOptions returns the rows of the table that Options has beside the fields of Structured.
func FlagOptions() []settings.Option {
	structured := []string{"env", "source", "mount", "file", "sync"}
	return slices.DeleteFunc(settings.Options(), func(row settings.Option) bool { return slices.Contains(structured, row.Name) })
}

// UnmarshalJSON reads each option of the table as its flag would be read.
func (o *Options) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	for _, row := range FlagOptions() {
		value, found := fields[row.Key()]
		delete(fields, row.Key())
		if !found || string(value) == "null" {
			continue
		}
		if err := o.set(row, value); err != nil {
			known := fault.From(err, fault.Usage)
			return fault.New(fault.Usage, "options.%s: %s", row.Key(), known.Message).WithHint("%s", known.Hint)
		}
		o.given = append(o.given, row)
	}
	rest, _ := json.Marshal(fields) // it has just been read
	decoder := json.NewDecoder(bytes.NewReader(rest))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&o.Structured)
}

func (o *Options) set(row settings.Option, value json.RawMessage) error {
	entries := []json.RawMessage{value}
	if row.Syntax().IsList() && json.Unmarshal(value, &entries) != nil {
		return fault.New(fault.Usage, "it must be a list")
	}
	for _, entry := range entries {
		text, err := flagText(row, entry)
		if err != nil {
			return err
		}
		if err := row.SetFlag(&o.flags, text); err != nil {
			return err
		}
	}
	return nil
}

// TakesNumber reports whether a value of the option, or an entry of its list, may be a number as well as text.
func TakesNumber(row settings.Option) bool {
	return slices.Contains([]settings.Syntax{settings.Quantity, settings.Number, settings.PortList}, row.Syntax())
}

// flagText returns what the option's flag would take for one value.
func flagText(row settings.Option, value json.RawMessage) (string, error) {
	var isOn bool
	var text string
	var number float64
	switch {
	case string(value) == "null":
		return "", fault.New(fault.Usage, "an entry is null")
	case row.Syntax() == settings.Switch && json.Unmarshal(value, &isOn) == nil:
		return strconv.FormatBool(isOn), nil
	case row.Syntax() == settings.Switch:
		return "", fault.New(fault.Usage, "it must be true or false")
	case json.Unmarshal(value, &text) == nil:
		return text, nil
	case !TakesNumber(row) || json.Unmarshal(value, &number) != nil:
		return "", fault.New(fault.Usage, "%.40s is not text", value)
	case row.Expected() == settings.ExpectedDuration:
		return seconds(number), nil
	}
	return strconv.FormatFloat(number, 'f', -1, 64), nil
}

// seconds returns the text of a duration.
func seconds(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) + "s" }

// timeout takes a time limit in seconds, where 0 is none. nil leaves it unset.
func timeout(number *float64) (time.Duration, error) {
	if number == nil {
		return 0, nil
	}
	return settings.ParseTimeout(seconds(*number))
}

// forVerb returns the library's options. It refuses one that the verb would not heed.
func (o Options) forVerb(verb settings.Verbs) (ferry.Options, error) {
	for _, row := range o.given {
		if !row.IsFlagOf(verb) {
			return ferry.Options{}, fault.New(fault.Usage, "this method has no option %s", row.Key()).WithHint("leave it out")
		}
	}
	options := settings.Copy[ferry.Options](o.flags)
	options.Sources = convertEach(o.Sources, func(s Source) ferry.Source { return ferry.Source(s) })
	options.Mounts = convertEach(o.Mounts, func(m Mount) ferry.Mount { return ferry.Mount(m) })
	options.Files = convertEach(o.Files, func(f File) ferry.File { return ferry.File(f) })
	options.Sync = convertEach(o.Syncs, func(s Sync) ferry.Sync { return ferry.Sync(s) })
	var err error
	options.Env, err = o.Env.entries()
	return options, err
}

// entries returns NAME=VALUE or NAME for each variable.
func (v Variables) entries() (list []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if name == "" || strings.Contains(name, "=") {
			return nil, fault.New(fault.Usage, "%q is not the name of a variable", name).WithHint("give the name and the value apart")
		}
		if value := v[name]; value != nil {
			name += "=" + *value
		}
		list = append(list, name)
	}
	return list, nil
}

func convertEach[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, entry := range list {
		converted = append(converted, convert(entry))
	}
	return converted
}
