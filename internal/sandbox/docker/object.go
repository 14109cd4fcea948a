//go:build linux

package docker

import (
	"encoding/json"
	"fmt"
	"os"
)

// An object is one of the OCI's runtime specification. The fields that are not edited stay as they are.
type object map[string]json.RawMessage

// get returns a field, or the zero value if it is missing or of another type.
func get[T any](o object, field string) (value T) {
	_ = json.Unmarshal(o[field], &value) // runc refuses a field of the wrong type
	return value
}

func set[T any](o object, field string, value T) {
	o[field], _ = json.Marshal(value) // it has only texts, and what was read as JSON
}

// is reports whether a mount or a namespace has that type.
func (o object) is(kind string) bool { return get[string](o, "type") == kind }

func read(file string) (o object, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &o); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return o, nil
}

func rewrite(file string, change func(object) error) error {
	whole, err := read(file)
	if err != nil {
		return err
	}
	if err := change(whole); err != nil {
		return err
	}
	text, err := json.Marshal(whole)
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o600)
}
