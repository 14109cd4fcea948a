package git

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
)

// Repo is a repository with a working tree. Its paths are absolute.
type Repo struct {
	Runner
	Root string
	// GitDir is this working tree's own; CommonDir is shared by all of them.
	GitDir, CommonDir string
	Hash              object.Hash
	// TempDir is where reading the index may make a folder. The default is the system's.
	TempDir string
}

// Discover returns the repository whose working tree holds dir, or nil.
func Discover(ctx context.Context, dir string) (*Repo, error) {
	out, err := At(dir).withoutLocale().Line(ctx, "", "rev-parse", "--show-object-format", "--path-format=absolute",
		"--show-toplevel", "--git-dir", "--git-common-dir")
	if exit, ok := errors.AsType[*ExitError](err); ok {
		switch {
		case strings.Contains(exit.Stderr, "not a git repository (or any"):
			return nil, nil
		case strings.Contains(exit.Stderr, "work tree"):
			return nil, fault.New(fault.Usage, "%q is in a repository but in no working tree", dir).WithHint("run ferry in a checkout")
		}
		return nil, fault.New(fault.Usage, "%w", err).WithHint("`git status` in that folder says more")
	} else if err != nil {
		return nil, err
	}
	// A path may hold a newline, but each starts with a slash.
	lines := strings.Split(out, "\n/")
	if len(lines) != 4 {
		return nil, fmt.Errorf("git rev-parse gave an answer that ferry cannot read: %q", out)
	}
	repo := &Repo{Runner: At("/" + lines[1]), Root: "/" + lines[1], GitDir: "/" + lines[2], CommonDir: "/" + lines[3], Hash: object.SHA1}
	if lines[0] == object.SHA256.String() {
		repo.Hash = object.SHA256
	}
	return repo, nil
}

// Prefix returns the path from the top of its working tree to the folder that
// r starts in: "", or one that ends in a slash.
func (r Runner) Prefix(ctx context.Context) (string, error) {
	return r.Line(ctx, "", "rev-parse", "--show-prefix")
}

// records splits output that git wrote under -z.
func records(out string) []string {
	if out == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00")
}

// ID runs a command that prints one object id.
func (r Runner) ID(ctx context.Context, stdin string, args ...string) (object.ID, error) {
	line, err := r.Line(ctx, stdin, args...)
	if err != nil {
		return object.ID{}, err
	}
	return object.ParseID(line)
}

// Attributes returns the value of each of names for each of paths: "" where it
// is unset or unspecified.
func (r Runner) Attributes(ctx context.Context, paths []string, names ...string) ([][]string, error) {
	out, err := r.Output(ctx, strings.Join(paths, "\x00")+"\x00", append([]string{"check-attr", "-z", "--stdin"}, names...)...)
	fields := records(out)
	if err != nil || len(fields) != 3*len(paths)*len(names) {
		return nil, errors.Join(err, errors.New("git check-attr did not answer for every path"))
	}
	values := make([][]string, len(paths))
	for i := range len(paths) * len(names) {
		value := fields[3*i+2]
		if value == "unspecified" || value == "unset" {
			value = ""
		}
		values[i/len(names)] = append(values[i/len(names)], value)
	}
	return values, nil
}

// StoredIDs returns the id that `git add` would give each file, and stores nothing.
func (r Runner) StoredIDs(ctx context.Context, paths []string) ([]object.ID, error) {
	var in strings.Builder
	for _, path := range paths {
		in.WriteString(Quote(path) + "\n")
	}
	out, err := r.WithConfig("core.safecrlf=false").Output(ctx, in.String(), "hash-object", "--stdin-paths")
	if err != nil {
		return nil, err
	}
	return parseIDs(out)
}

func parseIDs(text string) (ids []object.ID, err error) {
	for field := range strings.FieldsSeq(text) {
		id, err := object.ParseID(field)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// Lines writes ids one to a line, each after prefix.
func Lines(prefix string, ids []object.ID) string {
	var out strings.Builder
	for _, id := range ids {
		out.WriteString(prefix + id.String() + "\n")
	}
	return out.String()
}
