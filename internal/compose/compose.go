// Package compose reads compose files at home, and turns them into the services that a node starts.
//
// The files come with a checkout, so they are not trusted. They and all that they refer to are read from the snapshots, and never
// from the disk. A node gets only what a protocol.Service can say, and a key that asks for more is refused by name.
package compose

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/graph"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/recipe"
)

// A Request says which files to read.
type Request struct {
	// Files are counted from the top of the first tree. Each is laid over those before it.
	Files []string
	Trees []Tree
	// Variables, as NAME=VALUE, are those that the user has passed to the run. No other of home's is filled in.
	Variables []string
	// Own, if set, names the service whose place the sandbox takes.
	Own string
	// Idle names the services that start only if another depends on them.
	Idle []string
	// AtHome serves only to tell the user which variables are not filled in.
	AtHome HomeVariables
	// Obey is told each path of the checkout that may decide which images run, before any Build.
	Obey func(path string)
	// Build returns the name of the image that a recipe makes.
	Build func(*recipe.Recipe) (image string, err error)
	// Notice takes a line for the user.
	Notice func(format string, args ...any)
}

// HomeVariables has the names of the variables that `docker compose` would find at home.
type HomeVariables struct {
	// Exported are those of the user's environment.
	Exported []string
	// InFile returns those that the env file at a path of the checkout sets.
	InFile func(path string) []string
}

const maxServices = 64

// homeNames are those by which a container reaches a developer's own programs. Those run in the sandbox now.
var homeNames = []string{"host.docker.internal", "host.containers.internal"}

// A project is the merged files.
type project struct {
	*loader
	Request
	variables types.Mapping
	// written has each service's keys as the files have them.
	written  model
	services types.Services
	// built has, by service, the image that its key build makes.
	built   map[string]string
	volumes map[string]types.VolumeConfig
	secrets map[string]types.FileObjectConfig
	configs map[string]types.FileObjectConfig
}

// Read returns the services that the files describe. Its errors are a *fault.Error.
func Read(request Request) (services protocol.Services, err error) {
	err = withProject(request, func(p *project) (err error) {
		services, err = p.translate()
		return err
	})
	return services, err
}

// withProject loads the files for use, and gives an error its final form.
func withProject(request Request, use func(*project) error) (err error) {
	defer func() {
		// The packages of compose-go count on a schema check, and panic at some values of the wrong type.
		if failure := recover(); failure != nil {
			err = fmt.Errorf("a value has the wrong type (%v)", failure)
		}
		if err == nil {
			return
		}
		cause := fault.From(err, fault.Usage)
		if _, isMissing := errors.AsType[*template.MissingRequiredError](err); isMissing {
			cause.Hint = "pass it with -e or --env-file"
		} else if cause.Hint == "" {
			cause.Hint = "mend the file; `docker compose config` checks it"
		}
		text := strings.Join(strings.Fields(err.Error()), " ")
		err = fault.New(cause.Code, "--services %s: %.600s; nothing was started", request.Files[0], text).WithHint("%s", cause.Hint)
	}()
	p := &project{Request: request, loader: &loader{files: &files{trees: request.Trees}}, built: map[string]string{}}
	p.missed = map[string]bool{}
	p.unset = map[string]bool{}
	// A variable that is lacking may also be why the files cannot be read.
	defer p.tellLacks()
	if err := p.loadFiles(); err != nil {
		return err
	}
	return use(p)
}

// projectVariable has the project's name.
const projectVariable = "COMPOSE_PROJECT_NAME"

func (p *project) loadFiles() error {
	top := p.Trees[0].Place
	files := scope{dir: top}.full(p.Files...)
	given := types.NewMapping(p.Variables)
	given["PWD"] = top
	in, err := p.newScope(path.Dir(files[0]), given, nil)
	if err != nil {
		return err
	}
	p.variables = in.variables.Merge(types.Mapping{projectVariable: p.projectName(files, in)})
	merged, err := p.load(files, in)
	if err != nil {
		return err
	}
	p.tellOfOverride(files)
	for _, path := range p.files.visited {
		p.Obey(path)
	}
	p.written = section(merged, "services")
	if len(p.written) == 0 {
		return errors.New("it has no services")
	}
	return errors.Join(
		decode(p.written, &p.services), decode(merged["volumes"], &p.volumes),
		decode(merged["secrets"], &p.secrets), decode(merged["configs"], &p.configs))
}

// projectName is the key name of the last file that has one, or else the name of the project's folder.
func (p *project) projectName(files []string, in scope) string {
	name := path.Base(in.dir)
	for _, file := range files {
		var top struct{ Name string }
		// Loading the file reports what is wrong with it.
		content, _ := p.files.read(file)
		_ = yaml.Unmarshal(content, &top)
		filled, _ := template.SubstituteWithOptions(top.Name, in.variables.Resolve, template.WithoutLogging)
		name = cmp.Or(filled, name)
	}
	return strings.TrimLeft(regexp.MustCompile(`[^a-z0-9_-]`).ReplaceAllString(strings.ToLower(name), ""), "_-")
}

// tellOfOverride names the file that a plain `docker compose up` lays over the first. As with its -f, only named files count.
func (p *project) tellOfOverride(files []string) {
	stem := strings.TrimSuffix(path.Base(files[0]), path.Ext(files[0]))
	if p.Own != "" || len(files) > 1 || stem != "compose" && stem != "docker-compose" {
		return
	}
	for _, ending := range []string{".override.yml", ".override.yaml"} {
		if other := path.Join(path.Dir(files[0]), stem+ending); p.files.travels(other) {
			p.Notice("%s counts only if you name it with a second --services", p.files.name(other))
		}
	}
}

// chosen lists, in order, the services that are to start.
func (p *project) chosen() ([]string, error) {
	var profiles, wanted []string
	for name, service := range p.services {
		if len(service.Profiles) > 0 {
			active, _ := p.lookUp(p.variables)("COMPOSE_PROFILES")
			profiles = strings.Split(strings.ReplaceAll(active, " ", ""), ",")
		}
		if service.HasProfile(profiles) && !slices.Contains(p.Idle, name) || name == p.Own {
			wanted = append(wanted, name)
		}
	}
	picked := types.Services{}
	for ; len(wanted) > 0; wanted = wanted[1:] {
		name := wanted[0]
		service, exists := p.services[name]
		if !exists {
			return nil, fmt.Errorf("it has no service %q", name)
		} else if _, isPicked := picked[name]; isPicked {
			continue
		}
		service.Name = name
		service.DependsOn = dependsOn(service)
		picked[name] = service
		for needed, how := range service.DependsOn {
			if how.Required {
				wanted = append(wanted, needed)
			}
		}
	}
	if err := graph.CheckCycle(&types.Project{Services: picked}); err != nil {
		return nil, err
	}
	if len(picked) > maxServices {
		return nil, fmt.Errorf("it has more than %d services", maxServices)
	}
	maps.DeleteFunc(picked, func(name string, service types.ServiceConfig) bool { return name == p.Own || service.GetScale() == 0 })
	return slices.Sorted(maps.Keys(picked)), nil
}

func (p *project) translate() (all protocol.Services, err error) {
	names, err := p.chosen()
	if err != nil {
		return all, err
	}
	all.CommandNames = slices.Clone(homeNames)
	if p.Own != "" {
		all.CommandNames = append(all.CommandNames, p.namesOf(p.Own)...)
	}
	publishers := map[uint16]string{}
	for _, name := range names {
		service, err := p.service(name, names)
		if err != nil {
			return all, fmt.Errorf("the service %q: %w", name, err)
		}
		for _, port := range service.Ports {
			if other := publishers[port.Published]; other != "" {
				return all, fmt.Errorf("%q and %q both publish port %d", other, name, port.Published)
			}
			publishers[port.Published] = name
		}
		all.CommandNames = append(all.CommandNames, gatewayNames(p.services[name])...)
		all.List = append(all.List, service)
	}
	all.CommandNames = slices.Compact(slices.Sorted(slices.Values(all.CommandNames)))
	keepPrivate(all.List)
	return all, nil
}
