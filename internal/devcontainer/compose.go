package devcontainer

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// composeService has what counts of the service that is the dev container.
type composeService struct {
	Image       string
	User        string
	Build       composeBuild
	Environment composeValues
}

type composeBuild struct {
	Context, Dockerfile, Target string
	Args                        composeValues
	Inline                      string `yaml:"dockerfile_inline"`
}

// UnmarshalYAML also takes a context alone.
func (b *composeBuild) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return node.Decode(&b.Context)
	}
	type plain composeBuild
	return node.Decode((*plain)(b))
}

// composeValues is written as a mapping, or as a list of NAME=VALUE.
type composeValues map[string]scalar

func (v *composeValues) UnmarshalYAML(node *yaml.Node) error {
	written := map[string]*string{}
	var list []string
	if node.Decode(&list) != nil {
		if err := node.Decode(&written); err != nil {
			return err
		}
	}
	for _, entry := range list {
		if name, value, hasValue := strings.Cut(entry, "="); hasValue {
			written[name] = &value
		} else {
			written[name] = nil
		}
	}
	if *v == nil {
		*v = composeValues{}
	}
	for name, value := range written {
		(*v)[name] = scalar{text: fromCompose(*cmp.Or(value, new("${"+name+"}"))), isSet: true}
	}
	return nil
}

// fromCompose rewrites Compose's references to home's variables as a devcontainer.json has them.
func fromCompose(text string) string {
	references := regexp.MustCompile(`\$\$|\$(\w+)|\$\{(\w+)(?::?-([^}]*)|:?\?[^}]*)?\}`)
	return references.ReplaceAllStringFunc(text, func(whole string) string {
		if whole == "$$" {
			return "$"
		}
		parts := references.FindStringSubmatch(whole)
		return "${localEnv:" + parts[1] + parts[2] + ":" + parts[3] + "}"
	})
}

// takeCompose adds to s what the Compose files say of the dev container's service, and returns the folder that their paths count from.
func (r *reader) takeCompose(s *settings) (folder string, err error) {
	var service composeService
	var isFound bool
	for _, written := range s.DockerComposeFile {
		name, err := r.locate(r.expand(written), path.Dir(r.name))
		if err != nil {
			return "", err
		}
		content, err := r.read(name)
		if err != nil {
			return "", err
		}
		var file struct {
			Services map[string]yaml.Node
			Include  []yaml.Node
		}
		if err := yaml.Unmarshal(content, &file); err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		// A later file is laid over the earlier ones.
		if node, has := file.Services[s.Service]; has {
			isFound = true
			if err := node.Decode(&service); err != nil {
				return "", fmt.Errorf("%s: %w", name, err)
			}
			r.noteSkippedInService(s.Service, node)
		}
		r.ComposeFiles = append(r.ComposeFiles, name)
		r.HasOthers = r.HasOthers || len(file.Include) > 0
		for _, other := range slices.Sorted(maps.Keys(file.Services)) {
			if other == s.Service {
				continue
			}
			r.HasOthers = true
			if s.RunServices != nil && !slices.Contains(s.RunServices, other) {
				r.IdleServices = append(r.IdleServices, other)
			}
		}
	}
	if !isFound {
		return "", fmt.Errorf("its service %q is not in %s", s.Service, strings.Join(r.ComposeFiles, " or "))
	}
	r.Service = s.Service
	if service.Build.Inline != "" {
		return "", fmt.Errorf("its service %q has a dockerfile_inline; put that in a file", s.Service)
	}
	r.noteEnvFile(path.Dir(r.ComposeFiles[0]))
	r.takeVariables(service.Environment)
	s.Image = fromCompose(service.Image)
	s.ContainerUser = cmp.Or(s.ContainerUser, fromCompose(service.User))
	if b := service.Build; b.Context+b.Dockerfile != "" {
		dockerfile := path.Join(b.Context, cmp.Or(b.Dockerfile, "Dockerfile"))
		s.Build = build{Context: b.Context, Dockerfile: dockerfile, Target: b.Target, Args: b.Args}
	}
	return path.Dir(r.ComposeFiles[0]), nil
}
