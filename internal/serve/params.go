package serve

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/creachadair/jrpc2"

	"github.com/ferry/ferry/internal/fault"
)

// InFolder is in the parameters of every method.
type InFolder struct {
	// Dir is the folder to act in. The default is the server's.
	Dir string `json:"dir,omitempty"`
}

// folder takes the server's own folder, which is "" for the current one.
func (p InFolder) folder(servers string) string {
	if filepath.IsAbs(p.Dir) {
		return p.Dir
	}
	return filepath.Join(servers, p.Dir)
}

// Nothing is the answer of a method that only succeeds.
type Nothing struct{}

// errParams is in the chain of the error for parameters that do not fit the schema.
var errParams = errors.New("invalid parameters")

// decode reads a message's parameters. It refuses a field that it does not know, and the lack of one that is required.
func decode[Params any](request *jrpc2.Request) (params Params, err error) {
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(request.ParamString(), "{}")))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&params)
	if missing := firstMissing(reflect.ValueOf(params)); err == nil && missing != "" {
		err = errors.New(missing + " is missing or empty")
	}
	if checked, hasCheck := any(params).(interface{ check() error }); err == nil && hasCheck {
		err = checked.check()
	}
	if err == nil {
		return params, nil
	}
	known := fault.From(err, fault.Usage)
	return params, fault.New(fault.Usage, "%w for %s: %s", errParams, request.Method(), strings.TrimPrefix(known.Message, "json: ")).
		WithHint("%s", cmp.Or(known.Hint, "mend the call; if it is right, it needs a later ferry"))
}

// firstMissing returns the key of the first field within value that is required and is zero or empty, or "".
// A field is required unless its tag lets it be omitted. So an empty name never stands for the last run.
func firstMissing(value reflect.Value) string {
	switch value.Kind() {
	case reflect.Pointer:
		return firstMissing(value.Elem())
	case reflect.Slice:
		if value.Type().Elem().Kind() != reflect.Struct {
			return ""
		}
		for _, entry := range value.Seq2() {
			if missing := firstMissing(entry); missing != "" {
				return missing
			}
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			key, flags, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key != "" && flags == "" && (inner.IsZero() || inner.Kind() == reflect.Slice && inner.Len() == 0) {
				return key
			}
			if !field.IsExported() {
				continue
			}
			if missing := firstMissing(inner); missing != "" {
				return strings.TrimPrefix(key+"."+missing, ".")
			}
		}
	default:
	}
	return ""
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
