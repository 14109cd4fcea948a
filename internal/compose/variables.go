package compose

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
)

// A scope is where a project's relative paths start, and what its variables are.
type scope struct {
	dir       string
	variables types.Mapping
}

// lacks are the variables that `docker compose` at home may have had, and ferry has not.
type lacks struct {
	// missed has all that were looked for in vain, and unset those of them that were filled in as empty.
	missed, unset map[string]bool
	// envFiles are the paths in the checkout at which a project has no .env that travels.
	envFiles []string
}

// newScope adds to variables those of the env files or, if there are none, of dir's .env.
func (l *loader) newScope(dir string, variables types.Mapping, envFiles []string) (scope, error) {
	switch own := path.Join(dir, ".env"); {
	case len(envFiles) > 0:
	case l.files.travels(own):
		envFiles = []string{own}
	case l.files.at(own).from == &l.files.trees[0]:
		l.envFiles = append(l.envFiles, l.files.name(own))
	}
	read := types.Mapping{}
	for _, file := range envFiles {
		if err := l.readEnvFile(types.EnvFile{Path: file}, variables, read); err != nil {
			return scope{}, err
		}
	}
	return scope{dir, variables.Clone().Merge(read)}, nil
}

// readEnvFile adds a file's variables to into.
func (l *loader) readEnvFile(file types.EnvFile, known, into types.Mapping) error {
	content, err := l.files.read(file.Path)
	if err != nil {
		return err
	}
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	if file.Format == "raw" {
		for line := range strings.Lines(string(content)) {
			if name, value, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "="); ok && !strings.HasPrefix(name, "#") {
				into[name] = value
			}
		}
		return nil
	}
	read, err := dotenv.UnmarshalBytesWithLookup(content, known.Clone().Merge(into).Resolve)
	if err != nil {
		return fmt.Errorf("%s: %w", l.files.name(file.Path), err)
	}
	maps.Copy(into, read)
	return nil
}

// lookUp returns a way to look a variable up, which notes those that it misses.
func (l *loader) lookUp(variables types.Mapping) func(name string) (string, bool) {
	return func(name string) (string, bool) {
		value, isSet := variables[name]
		if !isSet {
			l.missed[name] = true
		}
		return value, isSet
	}
}

// substitute fills in the variables of one value.
func (l *loader) substitute(text string, lookUp template.Mapping) (string, error) {
	for name, variable := range template.ExtractVariables(model{"": text}, nil) {
		hasDefault := variable.DefaultValue != "" || variable.PresenceValue != "" || strings.Contains(text, name+":-}")
		if _, isSet := lookUp(name); !isSet && !hasDefault {
			l.unset[name] = true
		}
	}
	return template.SubstituteWithOptions(text, lookUp, template.WithoutLogging)
}

// tellLacks names each variable that has another value than at home, or none, with the way to give it one.
func (p *project) tellLacks() {
	// take returns the missed variables among names, and keeps them from being named again.
	take := func(names []string) string {
		var taken []string
		for _, name := range slices.Sorted(slices.Values(names)) {
			if p.missed[name] {
				taken = append(taken, name)
				delete(p.missed, name)
			}
		}
		return strings.Join(taken, ", ")
	}
	for i := 0; i < len(p.envFiles) && len(p.missed) > 0; i++ {
		if names := take(p.AtHome.InFile(p.envFiles[i])); names != "" {
			const text = "%s: %s stays home, so these are not filled in until you pass it with --env-file: %.300s"
			p.Notice(text, p.Files[0], p.envFiles[i], names)
		}
	}
	if names := take(slices.Collect(maps.Keys(p.unset))); names != "" {
		p.Notice("%s: these variables count as empty, until you pass them with -e: %.300s", p.Files[0], names)
	}
	if names := take(p.AtHome.Exported); names != "" {
		p.Notice("%s: these variables have their defaults, until you pass yours with -e: %.300s", p.Files[0], names)
	}
}
