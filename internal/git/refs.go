package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/object"
)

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
	args := append([]string{"for-each-ref", "--format=%(objectname)%00%(refname)%00%(symref)%00%(HEAD)"}, patterns...)
	out, err := r.withoutLocale().Output(ctx, "", args...)
	if err != nil {
		return head, nil, err
	}
	for line := range strings.Lines(out) {
		fields := strings.Split(line, "\x00")
		id, err := object.ParseID(fields[0])
		if err != nil || len(fields) != 4 {
			return head, nil, fmt.Errorf("git for-each-ref printed %q", line)
		}
		refs = append(refs, Ref{fields[1], id, fields[2]})
		if fields[3][0] == '*' {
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

// SurelyOn reports whether .git/HEAD shows that branch is checked out, without starting git. A result of false
// proves nothing, since the repository may have another layout.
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
