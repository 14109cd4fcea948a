// Package recipe turns a Dockerfile and a snapshot into the order for a build, and has ferry's own default recipe.
//
// A build is given only the files that its Dockerfile names, and the image's name is a key of just those. So whatever
// this package misreads in a Dockerfile, no file can shape an image without counting in its name.
package recipe

import (
	"archive/tar"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/tree"
)

// MaxFile bounds a Dockerfile, and the other files of a recipe that are read whole.
const MaxFile = 4 << 20

// A Recipe says how an image is built. Its paths are in the checkout, and those of folders end in "/" or are "".
type Recipe struct {
	// Build has no Dockerfile yet if that is to come from the snapshot.
	Build protocol.Build
	// Repository is protocol.ProjectImage or protocol.DefaultImage.
	Repository string
	// Name is what the user calls the recipe.
	Name string
	// File is the Dockerfile in the snapshot, or "".
	File    string
	Context string
	// FeatureFiles are the folders of local features, and the lockfile of the others.
	FeatureFiles []string
}

// An Order is a Recipe as it applies to one snapshot.
type Order struct {
	Image string
	Build protocol.Build

	recipe  *Recipe
	objects object.Source
	// files have their paths in the tar.
	files tree.Manifest
	// run has the patterns of the files that a step may run, and ignoreFiles the places where a list of exceptions may lie.
	run         patterns
	ignoreFiles []string
	ignored     *patternmatcher.PatternMatcher
}

// Order reads the Dockerfile, and picks the files for it. files and objects are empty for a run that has no checkout.
func (r *Recipe) Order(files tree.Manifest, objects object.Source) (o *Order, err error) {
	o = &Order{Build: r.Build, recipe: r, objects: objects}
	if r.File != "" {
		if o.Build.Dockerfile, err = o.readDockerfile(files); err != nil {
			return nil, err
		}
	}
	copied, run := sourcesOf(string(o.Build.Dockerfile))
	if r.Build.Features != nil {
		run = copied // the features run last
	}
	o.Build.Bases = basesOf(o.Build)
	if len(copied) > 0 {
		if err := o.readIgnoreFile(files); err != nil {
			return nil, err
		}
		context := files.Under(r.Context)
		o.run = run.followingLinks(context, r.Context)
		o.addContext(context, copied.followingLinks(context, r.Context))
	}
	for _, name := range r.FeatureFiles {
		for _, entry := range files.Under(name) {
			if err := o.checkFeatureFile(name, entry); err != nil {
				return nil, err
			}
			o.files = append(o.files, tree.Entry{Path: protocol.FeaturesDir + entry.Path, Version: entry.Version})
		}
	}
	o.Image = r.Repository + ":" + o.recipeKey() + "-" + o.filesKey()
	return o, nil
}

// checkFeatureFile refuses a symlink that could lead out of its feature's folder. The devcontainer CLI runs on the node itself,
// and reads and writes through such links.
func (o *Order) checkFeatureFile(feature string, entry tree.Entry) error {
	if entry.Mode != object.Symlink {
		return nil
	}
	_, target, err := object.ReadAll(o.objects, entry.ID, MaxFile)
	leadsDown := !path.IsAbs(string(target)) && !slices.Contains(strings.Split(string(target), "/"), "..")
	if err != nil || leadsDown && strings.HasSuffix(feature, "/") {
		return err
	}
	return fault.New(fault.Refused, "%q is a symlink, which the devcontainer CLI would follow outside any sandbox; nothing was built",
		entry.Path).WithHint("put the file itself there")
}

func (o *Order) readDockerfile(files tree.Manifest) ([]byte, error) {
	name := o.recipe.File
	version := files.Find(name)
	if !version.Mode.IsFile() {
		return nil, fault.New(fault.Usage, "the Dockerfile %q is not among the files that travel; nothing was built", name).
			WithHint("send an ignored one with --include, and a withheld one with --allow")
	}
	if version.Size > MaxFile {
		return nil, fault.New(fault.Usage, "%q is too large for a Dockerfile", name).WithHint("give --build the path of one")
	}
	_, content, err := object.ReadAll(o.objects, version.ID, MaxFile)
	if err == nil && len(content) == 0 {
		err = fault.New(fault.Usage, "the Dockerfile %q is empty", name).WithHint("start it with a line such as FROM debian")
	}
	return content, err
}

// readIgnoreFile prefers the Dockerfile's own list to the context's, as the engines do.
func (o *Order) readIgnoreFile(files tree.Manifest) error {
	if file := o.recipe.File; file != "" {
		o.ignoreFiles = []string{file + ".dockerignore"}
	}
	o.ignoreFiles = append(o.ignoreFiles, o.recipe.Context+".containerignore", o.recipe.Context+".dockerignore")
	for _, name := range slices.Clone(o.ignoreFiles) {
		version := files.Find(name)
		if version.Mode == object.Symlink {
			_, target, err := object.ReadAll(o.objects, version.ID, MaxFile)
			if err != nil {
				return err
			}
			name = path.Join(path.Dir(name), string(target))
			o.ignoreFiles = append(o.ignoreFiles, name)
			version = files.Find(name)
		}
		if !version.Mode.IsFile() {
			continue
		}
		_, content, err := object.ReadAll(o.objects, version.ID, MaxFile)
		if err != nil {
			return err
		}
		lines, err := ignorefile.ReadAll(strings.NewReader(string(content)))
		if err == nil {
			o.ignored, err = patternmatcher.New(lines)
		}
		if err != nil {
			return fault.New(fault.Usage, "%s: %w", name, err).WithHint("mend the pattern")
		}
		return nil
	}
	return nil
}

// isIgnored takes a path in the context.
func (o *Order) isIgnored(name string) bool {
	if o.ignored == nil {
		return false
	}
	isMatched, _ := o.ignored.MatchesOrParentMatches(strings.TrimSuffix(name, "/"))
	return isMatched
}

func (o *Order) addContext(context tree.Manifest, copied patterns) {
	for _, entry := range context {
		name := strings.TrimPrefix(entry.Path, o.recipe.Context)
		// The lists have been applied here, and an engine must not apply another one.
		isList := name == ".dockerignore" || name == ".containerignore"
		if name != "" && !isList && copied.cover(name) && !o.isIgnored(name) {
			o.files = append(o.files, tree.Entry{Path: protocol.ContextDir + name, Version: entry.Version})
		}
	}
}

const keyLength = 12

func (o *Order) recipeKey() string {
	parts := append([]string{string(o.Build.Dockerfile), o.Build.Base, o.Build.Target}, o.Build.Args...)
	if features := o.Build.Features; features != nil {
		parts = append(parts, string(features.Settings))
	}
	return state.Key(parts...)[:keyLength]
}

func (o *Order) filesKey() string {
	var list []byte
	for _, entry := range o.files {
		list = entry.ID.Append(fmt.Appendf(list, "%s\x00%o\x00", entry.Path, uint32(entry.Mode)))
	}
	return state.Key(string(list))[:keyLength]
}

// Obeys reports whether what stands at a path of the checkout, or its absence, can decide what the build runs.
// Files that are copied after the last RUN cannot.
func (o *Order) Obeys(name string) bool {
	isFeature := func(folder string) bool { return strings.HasPrefix(name, folder) }
	if name == o.recipe.File || slices.ContainsFunc(o.recipe.FeatureFiles, isFeature) {
		return true
	}
	if len(o.run) > 0 && slices.Contains(o.ignoreFiles, name) {
		return true
	}
	inContext, ok := strings.CutPrefix(name, o.recipe.Context)
	return ok && o.run.cover(inContext) && !o.isIgnored(inContext)
}

// WriteFiles writes the tar that goes with the Build.
func (o *Order) WriteFiles(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, entry := range o.files {
		if err := o.writeEntry(archive, entry); err != nil {
			return fmt.Errorf("sending %s for the build: %w", path.Base(entry.Path), err)
		}
	}
	return archive.Close()
}

func (o *Order) writeEntry(archive *tar.Writer, entry tree.Entry) error {
	header := &tar.Header{Name: entry.Path, Mode: 0o755, Typeflag: tar.TypeDir}
	if !entry.Mode.IsBlob() {
		return archive.WriteHeader(header)
	}
	if entry.Mode == object.Symlink {
		_, target, err := object.ReadAll(o.objects, entry.ID, MaxFile)
		if err != nil {
			return err
		}
		header.Typeflag = tar.TypeSymlink
		header.Linkname = string(target)
		return archive.WriteHeader(header)
	}
	content, err := o.objects.Open(entry.ID)
	if err != nil {
		return err
	}
	defer content.Close()
	header.Typeflag = tar.TypeReg
	header.Size = entry.Size
	if entry.Mode != object.Executable {
		header.Mode = 0o644
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	return content.CopyTo(archive)
}
