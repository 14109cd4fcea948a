package devcontainer

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/state"
)

// secretMark stands where a file has a secret.
const secretMark = "ferry-withheld-secret"

// A scalar is a string, or the text of a number or a truth value. null is unset.
type scalar struct {
	text  string
	isSet bool
}

func (s *scalar) UnmarshalJSON(data []byte) error {
	s.isSet = string(data) != "null"
	if bytes.ContainsAny(data[:1], `"[{n`) {
		return json.Unmarshal(data, &s.text)
	}
	s.text = string(data)
	return nil
}

// oneOrMany is a list that may be written as its only entry.
type oneOrMany[T string | scalar] []T

func (l *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]T)(l))
}

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{(\w+)(?::([^:}]*)(?::([^}]*))?)?\}`) })

// expand fills in the specification's variables, apart from those of the image. It leaves a shell's alone.
func (r *reader) expand(text string) string {
	return reference().ReplaceAllStringFunc(text, func(whole string) string {
		parts := reference().FindStringSubmatch(whole)
		switch parts[1] {
		case "localEnv", "env":
			return r.localVariable(parts[2], parts[3])
		case "localWorkspaceFolder", "containerWorkspaceFolder":
			return r.Inside
		case "localWorkspaceFolderBasename":
			return filepath.Base(r.Root)
		case "containerWorkspaceFolderBasename":
			return filepath.Base(r.Inside)
		case "devcontainerId":
			return state.Key(r.Root, r.name)
		}
		return whole
	})
}

func (r *reader) localVariable(name, otherwise string) string {
	if value, isPassed := valueIn(r.Passed, name); isPassed {
		r.Filled = append(r.Filled, name+"="+value)
		return value
	}
	if os.Getenv(name) != "" {
		r.skip("${localEnv:%s} (see --env %[1]s)", name)
	} else if slices.Contains(r.inEnvFile, name) {
		r.skip("%s of %s (see --env %[1]s=VALUE)", name, r.envFile)
	}
	return otherwise
}

// isSecret reports whether the value of what has a secret in it, and notes that.
func (r *reader) isSecret(what, value string) bool {
	hasMark := strings.Contains(value, secretMark)
	if hasMark {
		r.skip("%s (it holds a secret; see --allow)", what)
	}
	return hasMark
}

// assignments returns NAME=VALUE for each of the values that can be had.
func (r *reader) assignments(values map[string]scalar) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		written := values[name]
		value := r.expand(written.text)
		isLacking := value == "" && written.text != ""
		isValid := name != "" && !strings.Contains(name, "=") && !strings.Contains(name+value, "\x00")
		if written.isSet && isValid && !isLacking && !r.isSecret(name, value) {
			list = append(list, name+"="+value)
		}
	}
	return list
}

// takeVariables sees those that were taken earlier as the container's, as remoteEnv does those of containerEnv.
func (r *reader) takeVariables(values map[string]scalar) {
	earlier := slices.Clone(r.Env)
	for _, variable := range r.assignments(values) {
		variable = reference().ReplaceAllStringFunc(variable, func(whole string) string {
			parts := reference().FindStringSubmatch(whole)
			if value, isSet := valueIn(earlier, parts[2]); isSet && parts[1] == "containerEnv" {
				return value
			}
			return whole
		})
		if !strings.Contains(variable, engine.ImageVariable) {
			r.Env = append(r.Env, variable)
			continue
		}
		name, _, _ := strings.Cut(variable, "=")
		r.Env = slices.DeleteFunc(r.Env, func(other string) bool { return strings.HasPrefix(other, name+"=") })
		r.ImageEnv = append(r.ImageEnv, variable)
	}
}

// valueIn finds the last NAME=VALUE with that name.
func valueIn(variables []string, name string) (value string, isSet bool) {
	for _, variable := range slices.Backward(variables) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// PassesOn reports whether the value of a variable of the user's has been filled in anywhere but under its own name.
func (c Container) PassesOn(name string) bool {
	value, _ := valueIn(c.Filled, name)
	others := slices.DeleteFunc(slices.Clone(c.Env), func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
	texts := slices.Concat(others, c.ImageEnv, []string{c.Image, c.User, c.Setup})
	if c.Recipe != nil {
		build := c.Recipe.Build
		texts = slices.Concat(texts, build.Args, []string{build.Base, build.Target})
		if build.Features != nil {
			texts = append(texts, string(build.Features.Settings))
		}
	}
	return value != "" && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, value) })
}

// takePorts takes PORT, localhost:PORT and Docker's OUTSIDE:PORT.
func (r *reader) takePorts(list []scalar) {
	for _, written := range list {
		parts := strings.Split(strings.TrimSuffix(written.text, "/tcp"), ":")
		port, err := strconv.ParseUint(parts[len(parts)-1], 10, 16)
		isOwn := parts[0] == "localhost" || strings.Trim(parts[0], "0123456789.") == ""
		if err != nil || port == 0 || !isOwn {
			r.skip("the port %s (it is none of this container's)", written.text)
		} else if !slices.Contains(r.Ports, uint16(port)) {
			r.Ports = append(r.Ports, uint16(port))
		}
	}
}
