package propose

import (
	"bytes"
	"context"
	"io"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/mask"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/toolchain"
)

// maxRead bounds an object that is read whole.
const maxRead = secret.MaxMasked

// An inspector looks for secrets and placeholders in what is about to be pushed.
type inspector struct {
	rules        *secret.Rules
	known        *mask.Known
	placeholders *mask.Placeholders
	objects      *git.Objects
	lfsStore     string
}

// checkSecrets refuses commits that add a secret, or a placeholder for one. It looks at each, since a later commit hides nothing.
// What the run was allowed to see is not thereby allowed to be published, so only this call's --allow counts.
func (p *proposer) checkSecrets(ctx context.Context, tip object.ID) error {
	// What only another remote has, such as a private one, is published by this push.
	var public []string
	for _, name := range p.remote.sameProject {
		public = append(public, "--remotes="+name)
	}
	commits, err := p.commitsBut(ctx, tip, public...)
	if err != nil {
		return err
	}
	ledger, err := p.call.Home.OpenLedger(p.run.Trees[0].Base.Vault)
	if err != nil {
		return err
	}
	in := inspector{rules: secret.New(nil, p.Allow), known: ledger.Known(), placeholders: ledger.Placeholders(), objects: p.git.Objects()}
	defer in.objects.Close()
	if in.lfsStore, err = p.lfsStore(ctx); err != nil {
		return err
	}
	var ids []object.ID
	for _, c := range commits {
		if finds := secretsIn(c.Message, in.known); len(finds) > 0 {
			return fault.New(fault.Refused, "the message of commit %.10s holds a secret (%s); nothing was pushed", c.id, finds[0].Rule).
				WithHint("reword it on branch %s with git, then: ferry pr %s", p.Branch, p.run.ID)
		}
		ids = append(ids, c.id)
	}
	var added []git.Difference
	if err := p.git.Novel(ctx, ids, func(d git.Difference) { added = append(added, d) }); err != nil {
		return err
	}
	for _, d := range added {
		if !d.NewMode.IsFile() || in.rules.Allowed(d.Path) {
			continue
		}
		what, err := in.inspect(d)
		if err != nil {
			return err
		}
		if what != "" {
			return fault.New(fault.Refused, "commit %.10s would publish %s in %q; nothing was pushed", d.Commit, what, d.Path).
				WithHint("mend branch %s with git; or if that is harmless: ferry pr %s --allow %s",
					p.Branch, p.run.ID, toolchain.Quote(d.Path))
		}
	}
	return nil
}

// secretsIn searches text that is no file.
func secretsIn(text string, known *mask.Known) []secret.Find {
	return known.Add("", []byte(text), secret.Search([]byte(text), secret.Committed))
}

// inspect says what a new version of a file must not have, or returns "". What its earlier versions had is
// either public already, or is found in the commit that added it.
func (in inspector) inspect(d git.Difference) (string, error) {
	content, verdict, err := in.read(d)
	if err != nil || verdict.Rule != "" {
		return describeSecret(verdict.Rule), err
	}
	var before []byte
	for _, id := range append(d.Merged, d.Old) {
		if !id.IsZero() {
			before = append(before, in.earlier(id)...)
		}
	}
	for placeholder := range in.placeholders.In(content) {
		if !bytes.Contains(before, []byte(placeholder)) {
			return "the placeholder for a secret", nil
		}
	}
	ruling := in.rules.Examine(d.Path, secret.Committed, content)
	if ruling.Rule != "" && content != nil {
		return describeSecret(ruling.Rule), nil
	}
	for _, find := range in.known.Add(d.Path, content, ruling.Finds) {
		if !bytes.Contains(before, content[find.Start:find.End]) {
			return describeSecret(find.Rule), nil
		}
	}
	return "", nil
}

// earlier returns nothing for a version that cannot be read whole, and then all counts as new.
func (in inspector) earlier(id object.ID) (content []byte) {
	r, size, err := in.open(id)
	if err != nil {
		return nil
	}
	defer r.Close()
	if size <= maxRead {
		content, _ = io.ReadAll(r)
	}
	return content
}

// read returns a file's new content, or else the verdict on one that is too large to hold.
func (in inspector) read(d git.Difference) (content []byte, verdict secret.Verdict, err error) {
	r, size, err := in.open(d.New)
	if err != nil {
		return nil, verdict, err
	}
	defer r.Close()
	if size <= maxRead {
		content, err = io.ReadAll(r)
		return content, verdict, err
	}
	watcher := in.known.WithOwn(d.Path).Watch()
	if verdict, err = in.rules.ExamineStream(d.Path, secret.Committed, io.TeeReader(r, watcher)); verdict.Rule == "" {
		verdict.Rule = watcher.Rule
	}
	return nil, verdict, err
}

func describeSecret(rule string) string { return "a secret (" + rule + ")" }
