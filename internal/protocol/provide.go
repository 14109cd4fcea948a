package protocol

import (
	"errors"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// A Provision asks a node's engine to pull or build an image. Home sends one after a Start has found the image missing.
//
// The node accepts it with an empty Reply. Home then sends the files of the Build as one message, a tar that may be
// empty. The node answers with a Reply for each line that the engine prints, and ends with one that has no Log.
type Provision struct {
	// Kind and Image are those of the run's Sandbox.
	Kind, Image string
	// Build is nil for an image that is pulled.
	Build *Build
}

// A Build says how an image is made.
type Build struct {
	// Dockerfile is empty if the image is Base with Features.
	Dockerfile []byte
	Base       string
	Target     string
	// Args are NAME=VALUE.
	Args []string
	// Bases name the images that it starts or copies from.
	Bases []string
	// Features is nil unless the devcontainer CLI is to add some.
	Features *Features
}

// Features is the part of a devcontainer.json that the devcontainer CLI is given.
type Features struct {
	// File is the path of the devcontainer.json, from which the paths of local features count.
	File string
	// Settings is a JSON object, which names no image.
	Settings []byte
}

// The folders in the tar of a Build. Below FeaturesDir, files have their paths in the checkout.
const (
	ContextDir  = "context/"
	FeaturesDir = "features/"
)

// The repositories of the images that ferry builds. A tag is RECIPE-FILES, which are keys of the two.
const (
	ProjectImage = "localhost/ferry-build"
	DefaultImage = "localhost/ferry-default"
)

// IsBuilt reports whether ferry builds the image of that name, so that no registry has it.
func IsBuilt(image string) bool {
	repository, _, _ := strings.Cut(image, ":")
	return repository == ProjectImage || repository == DefaultImage
}

// LacksImage reports whether err refuses a Start for want of an image, which a Provision can supply.
func LacksImage(err error) bool {
	refusal, ok := errors.AsType[*fault.Error](err)
	return ok && refusal.Code == fault.Uncontained && refusal.Kind == fault.NotFound
}
