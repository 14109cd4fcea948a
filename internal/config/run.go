package config

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/settings"
)

// A layer is the options that one source sets: the [run] of a config, or the FERRY_* variables.
type layer struct {
	// file is the config's path, or "" for the variables.
	file string
	// texts has what the layer says for each key that it has: one text, or the entries of a list.
	// Globs are in gitignore syntax already.
	texts map[string][]string
	// typedGlobs has the entries of each list of globs before they were rewritten.
	typedGlobs map[string][]string
	// values is what the layer sets, laid over the values that it began with.
	values settings.Values
}

func newLayer(file string, base settings.Values) *layer {
	// Over makes new lists, so that adding to them leaves those of base alone.
	return &layer{file: file, texts: map[string][]string{}, typedGlobs: map[string][]string{}, values: settings.Values{}.Over(base)}
}

// keyOptions returns the options that have a key and a variable.
func keyOptions() []settings.Option {
	return slices.DeleteFunc(settings.Options(), func(o settings.Option) bool { return o.FlagOnly })
}

// keys returns the keys of [run].
func (l *layer) keys() []key {
	var keys []key
	for _, option := range keyOptions() {
		keys = append(keys, key{name: option.Key(), set: func(value any) error { return l.set(option, value) }})
	}
	return keys
}

// readVariables lays the FERRY_* variables over base. An empty variable is unset.
func readVariables(base settings.Values) (*layer, error) {
	l := newLayer("", base)
	for _, option := range keyOptions() {
		text := strings.TrimSpace(os.Getenv(option.Variable()))
		if text == "" {
			continue
		}
		if err := l.set(option, variable(text)); err != nil {
			return nil, within(option.Variable(), err)
		}
	}
	return l, nil
}

// set takes a value as the TOML decoder gives it, or a variable.
func (l *layer) set(option settings.Option, value any) error {
	store := func(text string) error {
		l.texts[option.Key()] = append(l.texts[option.Key()], text)
		return option.SetKey(&l.values, text, l.file)
	}
	switch option.Syntax() {
	case settings.List:
		return eachEntry(value, store)
	case settings.PortList:
		return eachEntry(numbersAsText(value), store)
	case settings.PassingGlobs:
		return l.eachGlob(option, value, lettingThrough, store)
	case settings.WithheldGlobs:
		return l.eachGlob(option, value, withholding, store)
	default:
		text, err := singleText(option, value)
		if err != nil {
			return err
		}
		return store(text)
	}
}

// singleText returns the value of an option that is no list, as its flag would spell it.
func singleText(option settings.Option, value any) (string, error) {
	switch option.Syntax() {
	case settings.Switch:
		on, err := asSwitch(value)
		return strconv.FormatBool(on), err
	case settings.Number:
		if fraction, ok := value.(float64); ok {
			return strconv.FormatFloat(fraction, 'f', -1, 64), nil
		}
		return asQuantity(value, option.Expected())
	case settings.Quantity:
		return asQuantity(value, option.Expected())
	case settings.Script:
		return asScript(value)
	case settings.Path:
		return asText(value)
	default:
		return asTrimmedText(value)
	}
}

// asScript takes text of several lines too.
func asScript(value any) (string, error) {
	script, ok := value.(string)
	if !ok {
		return asTrimmedText(value)
	}
	script = strings.TrimSpace(strings.ReplaceAll(script, "\r\n", "\n"))
	_, err := asText(strings.NewReplacer("\n", " ", "\t", " ").Replace(script))
	return script, err
}

// numbersAsText returns a list with text in the place of each whole number.
func numbersAsText(value any) any {
	items, ok := value.([]any)
	if !ok {
		return value
	}
	items = slices.Clone(items)
	for i, item := range items {
		if number, ok := item.(int64); ok {
			items[i] = strconv.FormatInt(number, 10)
		}
	}
	return items
}

// maxGlobs bounds what one list of a config can come to.
const maxGlobs = 50_000

// eachGlob is eachEntry for globs. It passes them on as readGlob has rewritten them.
func (l *layer) eachGlob(option settings.Option, value any, list purpose, take func(glob string) error) error {
	if text, isVariable := value.(variable); isVariable {
		items := []any{}
		for _, item := range splitOutside(string(text), ',') {
			if strings.TrimSpace(item) != "" {
				items = append(items, item)
			}
		}
		value = items
	}
	count := 0
	return eachEntry(value, func(typed string) error {
		globs, err := readGlob(typed, list)
		if err != nil {
			return err
		}
		l.typedGlobs[option.Key()] = append(l.typedGlobs[option.Key()], typed)
		count += len(globs)
		if count > maxGlobs {
			return fault.New(fault.Usage, "the list stands for more than %d globs", maxGlobs).WithHint("name folders, or use a *")
		}
		for _, glob := range globs {
			if err := take(glob); err != nil {
				return err
			}
		}
		return nil
	})
}
