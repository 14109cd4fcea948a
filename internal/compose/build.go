package compose

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/recipe"
)

// image returns the name of a service's image. One that another service builds is never pulled, whether or not that starts.
func (p *project) image(name string) (image string, err error) {
	from := p.services[name]
	if from.Build == nil {
		if from.Image == "" {
			return "", errors.New("it has no image and no build")
		}
		if name = p.builderOf(from.Image); name == "" {
			return from.Image, nil
		}
	}
	if p.built[name] == "" {
		p.built[name], err = p.build(name, p.services[name].Build)
	}
	return p.built[name], err
}

// builderOf returns the service whose build gets that name from `docker compose`, or "".
func (p *project) builderOf(image string) string {
	for _, name := range slices.Sorted(maps.Keys(p.services)) {
		service := p.services[name]
		made := cmp.Or(service.Image, p.variables[projectVariable]+"-"+name)
		if service.Build != nil && strings.TrimSuffix(made, ":latest") == strings.TrimSuffix(image, ":latest") {
			return name
		}
	}
	return ""
}

// build returns the name of the image that a service's key build makes.
func (p *project) build(name string, from *types.BuildConfig) (string, error) {
	for _, key := range slices.Sorted(maps.Keys(section(section(p.written, name), "build"))) {
		switch key {
		case "context", "dockerfile", "dockerfile_inline", "args", "target":
		case "additional_contexts", "entitlements", "network", "privileged", "secrets", "ssh":
			return "", errReaches("build." + key)
		default:
			p.Notice("the service %s is built without %s", name, key)
		}
	}
	context, err := p.inCheckout(from.Context)
	if err != nil {
		return "", err
	} else if context.Mode != object.Folder {
		return "", fmt.Errorf("its context %q is no folder that travels", p.files.name(from.Context))
	}
	r := &recipe.Recipe{
		Repository: protocol.ProjectImage, Name: "the service " + name, Context: strings.TrimPrefix(context.inTree+"/", "/"),
		Build: protocol.Build{Dockerfile: []byte(from.DockerfileInline), Target: from.Target},
	}
	if from.DockerfileInline == "" {
		file, err := p.inCheckout(scope{dir: context.path}.full(cmp.Or(from.Dockerfile, "Dockerfile"))[0])
		if err != nil {
			return "", err
		}
		r.File = file.inTree
	}
	r.Build.Args = from.Args.Resolve(p.lookUp(p.variables)).ToMapping().Values()
	return p.Build(r)
}

func (p *project) inCheckout(inside string) (entry, error) {
	if !path.IsAbs(inside) {
		return entry{}, errReaches("a context that is no folder, such as " + inside + ",")
	}
	found, err := p.files.find(inside)
	if err == nil && found.from != &p.files.trees[0] {
		err = fault.New(fault.Refused, "ferry builds only from the checkout, and %q is not in it", inside).
			WithHint("build it on the node, and name it with the key image")
	}
	return found, err
}
