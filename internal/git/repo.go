package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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
	out, err := At(dir).Line(ctx, "", "rev-parse", "--show-object-format", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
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

// Setting is one line of config. Its Key has its section and name in lower case.
type Setting struct{ Key, Value string }

// Config is all settings, weakest first.
type Config []Setting

// Config returns the settings in force.
func (r Runner) Config(ctx context.Context) (Config, error) {
	out, err := r.Output(ctx, "", "config", "-z", "--list", "--includes")
	var config Config
	for _, record := range records(out) {
		key, value, hasValue := strings.Cut(record, "\n")
		if !hasValue {
			value = "true"
		}
		config = append(config, Setting{key, value})
	}
	return config, err
}

// Get returns the value in force, or "".
func (c Config) Get(key string) (value string) {
	for _, setting := range c {
		if setting.Key == key {
			value = setting.Value
		}
	}
	return value
}

// Has reports whether key is set, even to "".
func (c Config) Has(key string) bool {
	return slices.ContainsFunc(c, func(setting Setting) bool { return setting.Key == key })
}

// Bool reads a value as git does.
func (c Config) Bool(key string) bool {
	switch strings.ToLower(c.Get(key)) {
	case "", "false", "no", "off", "0":
		return false
	}
	return true
}

// Path returns a setting that names a file, made absolute, or "". A value that
// starts with ":(optional)" and names no file unsets it, as in git from 2.52 on.
func (r *Repo) Path(ctx context.Context, config Config, key string) string {
	value, optional := strings.CutPrefix(config.Get(key), ":(optional)")
	path := r.expand(ctx, value)
	if optional {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return ""
		}
	}
	return path
}

// expand makes a path of git's config absolute.
func (r *Repo) expand(ctx context.Context, path string) string {
	if strings.HasPrefix(path, "~/") {
		path = os.Getenv("HOME") + path[1:]
	} else if strings.HasPrefix(path, "~") || strings.HasPrefix(path, "%(") {
		// Git itself fails on a path that it cannot expand, so none is lost here.
		path, _ = r.WithConfig("ferry.path="+path).Line(ctx, "", "config", "--type=path", "--get", "ferry.path")
	}
	if path != "" && !filepath.IsAbs(path) {
		path = filepath.Join(r.Root, path)
	}
	return path
}

// records splits output that git wrote under -z.
func records(out string) []string {
	if out == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00")
}

// Ref is a branch, tag or other name for an object.
type Ref struct {
	Name   string
	ID     object.ID
	Target string // of a symbolic ref
}

// Head is what is checked out.
type Head struct {
	Branch string    // a full ref name; "" when detached
	Commit object.ID // zero before the first commit
}

// Refs returns HEAD and the refs that match patterns, sorted.
func (r Runner) Refs(ctx context.Context, patterns ...string) (head Head, refs []Ref, err error) {
	out, err := r.Output(ctx, "", append([]string{"for-each-ref", "--format=%(objectname)%00%(refname)%00%(symref)%00%(HEAD)"}, patterns...)...)
	if err != nil {
		return head, nil, err
	}
	for line := range strings.Lines(out) {
		fields := strings.Split(line, "\x00")
		id, err := object.ParseID(fields[0])
		if err != nil || len(fields) != 4 {
			return head, nil, fmt.Errorf("git for-each-ref printed %q", line)
		}
		if refs = append(refs, Ref{fields[1], id, fields[2]}); fields[3][0] == '*' {
			head = Head{fields[1], id}
		}
	}
	if head.Branch == "" {
		head, err = r.Head(ctx)
	}
	return head, refs, err
}

// Branch returns the full name of the branch that is checked out, or "".
func (r Runner) Branch(ctx context.Context) (string, error) {
	branch, err := r.Line(ctx, "", "symbolic-ref", "-q", "HEAD")
	if ExitCode(err) == 1 {
		err = nil
	}
	return branch, err
}

// SurelyOn reports that branch is checked out, where the usual layout of a
// repository shows that without starting git. False says nothing.
func (r Runner) SurelyOn(branch string) bool {
	head, err := os.ReadFile(filepath.Join(r.dir, ".git", "HEAD"))
	return err == nil && string(head) == "ref: "+branch+"\n"
}

// Head returns what is checked out.
func (r Runner) Head(ctx context.Context) (head Head, err error) {
	if head.Branch, err = r.Branch(ctx); err == nil {
		head.Commit, err = r.Commit(ctx, "HEAD")
	}
	return head, err
}

// Commit returns the commit that revision names, or the zero ID.
func (r Runner) Commit(ctx context.Context, revision string) (object.ID, error) {
	found, err := r.Describe(ctx, []string{revision + "^{commit}"})
	if err != nil {
		return object.ID{}, err
	}
	return found[0].ID, nil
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

// ValidRefName reports whether name can follow "refs/", by git's rules.
func ValidRefName(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || len(part) > 250 || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return !strings.Contains(name, "..") && !strings.Contains(name, "@{") && !strings.HasSuffix(name, ".") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`~^:?*[\`, r) })
}

// BranchName says which branch a Head.Branch is, for people.
func BranchName(branch string) string {
	if branch == "" {
		return "a detached HEAD"
	}
	return "branch " + strings.TrimPrefix(branch, "refs/heads/")
}
