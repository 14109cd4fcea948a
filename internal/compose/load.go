package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"reflect"
	"slices"

	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/override"
	composepaths "github.com/compose-spec/compose-go/v2/paths"
	"github.com/compose-spec/compose-go/v2/transform"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"
)

// A model is YAML as the packages of compose-go pass it on.
type model = map[string]any

// A loader does the work of compose-go's package of that name, with compose-go's other packages. That one reads includes and env
// files from the disk, and compiles JSON schemas whenever a program that has it starts.
type loader struct {
	files *files
	lacks
	// open lists the files and services that are being loaded, to tell a cycle.
	open []string
}

// enter notes that something is being loaded, until leave is called.
func (l *loader) enter(what string) (leave func(), err error) {
	if slices.Contains(l.open, what) {
		return nil, fmt.Errorf("%s refers to itself", what)
	}
	l.open = append(l.open, what)
	return func() { l.open = l.open[:len(l.open)-1] }, nil
}

// load lays each file over those before it. The model that it returns is canonical, and has full paths.
func (l *loader) load(files []string, in scope) (model, error) {
	merged := model{}
	for _, file := range files {
		leave, err := l.enter(l.files.name(file))
		if err != nil {
			return nil, err
		}
		merged, err = l.layOver(merged, file, in)
		leave()
		if err != nil {
			return nil, err
		}
	}
	// Defaults come last, or that of a later file would replace what an earlier one says.
	merged, err := transform.SetDefaultValues(merged)
	if err != nil {
		return nil, err
	}
	return merged, composepaths.ResolveRelativePaths(merged, in.dir, nil)
}

func (l *loader) layOver(merged model, file string, in scope) (model, error) {
	documents, err := l.parse(file, in)
	if err != nil {
		return nil, err
	}
	for _, d := range documents {
		if err := l.include(d.model, in); err != nil {
			return nil, err
		}
		for name := range section(d.model, "services") {
			if err := l.extend(d, file, name, in); err != nil {
				return nil, err
			}
		}
		d.reset(merged)
		if merged, err = override.Merge(merged, d.model); err != nil {
			return nil, err
		}
		if merged, err = override.EnforceUnicity(merged); err != nil {
			return nil, err
		}
	}
	return merged, nil
}

// section returns the mapping under key, or nil.
func section(m model, key string) model {
	found, _ := m[key].(model)
	return found
}

// parse reads a file's documents, fills in their variables, and writes each value in its long form.
func (l *loader) parse(file string, in scope) (documents []document, err error) {
	content, err := l.files.read(file)
	if err != nil {
		return nil, err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		d, err := decodeDocument(decoder)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			d.model, err = l.expand(d.model, in)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.files.name(file), err)
		}
		documents = append(documents, d)
	}
}

func (l *loader) expand(m model, in scope) (model, error) {
	m, err := interpolation.Interpolate(m, interpolation.Options{LookupValue: l.lookUp(in.variables), Substitute: l.substitute})
	if err != nil {
		return nil, err
	}
	for name, service := range section(m, "services") {
		keys, ok := service.(model)
		if !ok {
			return nil, fmt.Errorf("the service %q is no mapping", name)
		}
		delete(keys, "develop") // compose-go would look for its paths on the disk
		if keys["ulimits"] != nil {
			keys["ulimits"] = model{} // they are dropped anyway, and compose-go takes no number that a variable has filled in
		}
	}
	delete(m, "jobs") // they run only when they are asked for
	if m, err = transform.Canonical(m, false); err != nil {
		return nil, err
	}
	return m, composepaths.ResolveRelativePaths(m, in.dir, nil)
}

// include adds to m what the projects under its key of that name define.
func (l *loader) include(m model, in scope) error {
	var includes []types.IncludeConfig
	if err := decode(m["include"], &includes); err != nil {
		return fmt.Errorf("include: %w", err)
	}
	delete(m, "include")
	for _, include := range includes {
		if len(include.Path) == 0 {
			return errors.New("an include has no path")
		}
		files := in.full(include.Path...)
		dir := path.Dir(files[0])
		if include.ProjectDirectory != "" {
			dir = in.full(include.ProjectDirectory)[0]
		}
		own, err := l.newScope(dir, in.variables, in.full(include.EnvFile...))
		if err != nil {
			return err
		}
		included, err := l.load(files, own)
		if err == nil {
			err = adopt(m, included)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s scope) full(written ...string) (full []string) {
	for _, each := range written {
		if !path.IsAbs(each) {
			each = path.Join(s.dir, each)
		}
		full = append(full, each)
	}
	return full
}

// adopt gives m what an included project defines. What m has under the same name is laid over that.
func adopt(m, included model) error {
	for _, key := range []string{"services", "volumes", "networks", "secrets", "configs"} {
		theirs, own := section(included, key), section(m, key)
		maps.DeleteFunc(theirs, func(name string, value any) bool { return value != nil && reflect.DeepEqual(value, own[name]) })
		if len(theirs) == 0 {
			continue
		}
		merged, err := override.Merge(model{key: theirs}, model{key: own})
		if err != nil {
			return err
		}
		m[key] = merged[key]
	}
	return nil
}

// extend lays a service of d, which is from file, over the one that it extends.
func (l *loader) extend(d document, file, name string, in scope) error {
	services := section(d.model, "services")
	service := section(services, name)
	if service["extends"] == nil {
		return nil
	}
	var extends types.ExtendsConfig
	if err := decode(service["extends"], &extends); err != nil {
		return fmt.Errorf("the service %q: extends: %w", name, err)
	}
	leave, err := l.enter(fmt.Sprintf("the service %q of %s", name, l.files.name(file)))
	if err != nil {
		return err
	}
	defer leave()
	holder := d
	if extends.File != "" {
		file = extends.File
		in.dir = path.Dir(file)
		documents, err := l.parse(file, in)
		if err != nil {
			return err
		}
		holder = document{}
		for _, other := range documents {
			if section(other.model, "services")[extends.Service] != nil {
				holder = other
			}
		}
	}
	if section(holder.model, "services")[extends.Service] == nil {
		return fmt.Errorf("the service %q extends %q, which %s does not have", name, extends.Service, l.files.name(file))
	}
	if err := l.extend(holder, file, extends.Service, in); err != nil {
		return err
	}
	base := model{name: deepCopy(section(holder.model, "services")[extends.Service])}
	d.reset(model{"services": base})
	delete(service, "extends")
	services[name], err = override.ExtendService(section(base, name), service)
	return err
}
