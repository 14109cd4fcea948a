package result

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/tree"
)

// maxParsed bounds a commit or tree that is read whole.
const maxParsed = 64 << 20

// refPrefix is where a run's commits are in the user's repository.
func refPrefix(run string) string { return "refs/ferry/" + run + "/" }

func (t *Tree) checkRefs(refs []protocol.Ref) error {
	if limit := protocol.MaxRefs * max(len(t.base.Repos), 1); len(refs) > limit {
		return fmt.Errorf("%d refs are over the limit of %d", len(refs), limit)
	}
	for _, ref := range refs {
		if len(ref.Name) > tree.MaxPath {
			return fmt.Errorf("the name of the ref %.100q is too long", ref.Name)
		}
		if t.base.Repo(ref.Repo) == nil || t.base.NoGit || ref.ID.Hash() != t.base.Hash {
			return fmt.Errorf("the ref %.100q is of no repository that was sent", ref.Name)
		}
	}
	return nil
}

// allRefs are the refs as the command left them, new or not.
func (t *Tree) allRefs() []protocol.Ref { return slices.Concat(t.Refs, t.Repeated) }

// reach is the objects of a result that some refs lead to.
type reach struct {
	objects []object.ID
	commits []object.ID // children before their parents, on each line
	// outside lists what they name that the result does not hold.
	outside []object.ID
	err     error
}

// reachable stays within the result: what it does not hold, home has.
func (t *Tree) reachable(refs []protocol.Ref) (found reach) {
	return t.walk(refs, map[object.ID]bool{}, true)
}

func (t *Tree) walk(refs []protocol.Ref, seen map[object.ID]bool, trees bool) (found reach) {
	var stack []object.ID
	for _, ref := range refs {
		stack = append(stack, ref.ID)
	}
	for len(stack) > 0 {
		id := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if seen[id] {
			continue
		}
		if !t.objects.Has(id) {
			found.outside = append(found.outside, id)
			continue
		}
		seen[id] = true
		found.objects = append(found.objects, id)
		kind, links, err := t.links(id)
		if found.err = errors.Join(found.err, err); kind == object.Commit && err == nil {
			found.commits = append(found.commits, id)
			if !trees {
				links = links[1:]
			}
		}
		slices.Reverse(links)
		stack = append(stack, links...)
	}
	return found
}

func (t *Tree) links(id object.ID) (object.Kind, []object.ID, error) {
	r, err := t.objects.Open(id)
	if err != nil {
		return 0, nil, err
	}
	_ = r.Close()
	if r.Kind == object.Blob {
		return r.Kind, nil, nil
	}
	kind, content, err := object.ReadAll(t.objects, id, maxParsed)
	if err != nil {
		return kind, nil, err
	}
	links, err := object.Links(kind, content, id.Hash())
	return kind, links, err
}

// listCommits names each new commit once, under the first ref that leads to it. It stops at what earlier pulls have landed.
func (t *Tree) listCommits(run string, refs []protocol.Ref) (list []runs.Commit) {
	const most = 1000
	seen := t.pulledBefore(refs)
	for _, ref := range refs {
		commits := t.walk([]protocol.Ref{ref}, seen, false).commits
		if strings.HasPrefix(ref.Name, "stash") {
			commits = commits[:min(len(commits), 1)] // the others are its parts
		}
		for _, id := range commits[:min(len(commits), most-len(list))] {
			_, content, _ := object.ReadAll(t.objects, id, maxParsed)
			headers, message, _ := strings.Cut(string(content), "\n\n")
			_, author, _ := strings.Cut(headers, "\nauthor ")
			author, _, _ = strings.Cut(author, " <")
			subject, _, _ := strings.Cut(message, "\n")
			list = append(list, runs.Commit{
				ID: id, Repo: ref.Repo, Ref: refPrefix(run) + ref.Name, Author: fmt.Sprintf("%.200s", author),
				Subject: fmt.Sprintf("%.200s", subject),
			})
		}
	}
	return list
}

// safeRefs returns those of refs in repo that may come home, and a note for each
// that may not. At home a withheld id means the real bytes, so a commit that
// gives one a new path would reveal them there.
func (t *Tree) safeRefs(
	ctx context.Context, repo *runs.Repo, refs []protocol.Ref,
) (safe []protocol.Ref, refused []protocol.Note, err error) {
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref protocol.Ref) bool { return ref.Repo != repo.Path })
	withheld, known := map[object.ID]bool{}, map[runs.Secret]bool{}
	for _, found := range repo.Secrets {
		withheld[found.ID] = true
		known[runs.Secret{Path: found.Path, ID: found.ID}] = true
	}
	for _, id := range t.base.Private {
		withheld[id] = true
	}
	reveals := map[object.ID]string{}
	check := func(refs ...protocol.Ref) error {
		if len(withheld) == 0 {
			return nil
		}
		commits := t.walk(refs, map[object.ID]bool{}, false).commits
		return t.base.Git(repo).WithObjects(t.objects.Dir(), t.snapshotStore.Blobs.Dir()).Introduced(ctx, commits, func(d git.Difference) {
			// Bytes that the command itself wrote are no secret of ours.
			if withheld[d.New] && !known[runs.Secret{Path: d.Path, ID: d.New}] && !t.objects.Has(d.New) {
				reveals[d.Commit] = d.Path
			}
		})
	}
	allChecked := check(refs...) == nil
	for _, ref := range refs {
		var err error
		if !allChecked {
			err = check(ref) // one bad commit must not keep out the others
		}
		reason := ""
		if !git.ValidRefName(ref.Name) || !t.objects.Has(ref.ID) {
			reason = "it is no valid ref"
		} else if !t.leadsToCommit(ctx, repo, ref.ID) {
			reason = "it leads to no commit"
		} else if err != nil {
			reason = fmt.Sprintf("its commits could not be checked: %v", err)
		} else if len(reveals) > 0 {
			for _, commit := range t.walk([]protocol.Ref{ref}, map[object.ID]bool{}, false).commits {
				if path, ok := reveals[commit]; ok {
					reason = fmt.Sprintf("commit %.10s would put a withheld secret at %q", commit, path)
				}
			}
		}
		if reason == "" {
			safe = append(safe, ref)
		} else {
			refused = append(refused, refNote(ref, reason))
		}
	}
	return safe, refused, ctx.Err()
}

// leadsToCommit peels tags. A tree or a blob has no diff to check for withheld ids.
func (t *Tree) leadsToCommit(ctx context.Context, repo *runs.Repo, id object.ID) bool {
	for t.objects.Has(id) {
		kind, links, err := t.links(id)
		if err != nil || kind != object.Tag {
			return err == nil && kind == object.Commit
		}
		id = links[0]
	}
	found, err := t.base.Git(repo).Describe(ctx, []string{id.String() + "^{commit}"})
	return err == nil && found[0].Kind == object.Commit
}

func refNote(ref protocol.Ref, reason string) protocol.Note {
	reason = fmt.Sprintf("the ref %.100s is kept out of refs/ferry: %s", ref.Name, reason)
	return protocol.Note{Path: ref.Repo + ".git/", Reason: reason, Kind: protocol.RefRefused}
}

// quiet is a git that runs none of the user's hooks.
func quiet(runner git.Runner) git.Runner {
	return runner.WithConfig("core.hooksPath="+os.DevNull, "core.fsmonitor=false")
}

// importRefs puts the command's commits under refs/ferry, and returns the refs
// that arrived and a note for each that did not.
func (r *Result) importRefs(
	ctx context.Context, t *Tree, refs []protocol.Ref,
) (imported []protocol.Ref, refused []protocol.Note, err error) {
	run := r.run.ID
	rewritten := map[object.ID]object.ID{}
	for i := range t.base.Repos {
		repo := &t.base.Repos[i]
		safe, unsafe, err := t.safeRefs(ctx, repo, refs)
		refused = append(refused, unsafe...)
		if err != nil {
			return nil, nil, err
		}
		if len(safe) == 0 {
			continue
		}
		defer r.handBack(ctx, t, repo)
		if t.importInto(ctx, repo, run, safe, rewritten) == nil {
			imported = append(imported, safe...)
			continue
		}
		// One bad commit must not keep out the others.
		for _, ref := range safe {
			if err := t.importInto(ctx, repo, run, []protocol.Ref{ref}, rewritten); err != nil {
				refused = append(refused, refNote(ref, err.Error()))
			} else {
				imported = append(imported, ref)
			}
		}
	}
	t.record.Commits = t.listCommits(run, imported)
	for i, commit := range t.record.Commits {
		t.record.Commits[i].ID = cmp.Or(rewritten[commit.ID], commit.ID)
	}
	return imported, refused, ctx.Err()
}

// importInto adds to rewritten the commits that have another id at home, since their secrets were put back.
func (t *Tree) importInto(ctx context.Context, repo *runs.Repo, run string, refs []protocol.Ref, rewritten map[object.ID]object.ID) error {
	found := t.walk(refs, t.imported(ctx, repo), true)
	if found.err != nil {
		return found.err
	}
	found.objects = append(found.objects, t.copiesAmong(repo, found.outside)...)
	runner := quiet(t.base.Git(repo))
	if err := unpack(ctx, runner, t.content(), t.base.Hash, found.objects); err != nil {
		return err
	}
	var tips []object.ID
	for _, ref := range refs {
		tips = append(tips, ref.ID)
	}
	done, err := t.rewrite(ctx, repo, tips, t.objects.Has)
	if err != nil {
		return err
	}
	maps.Copy(rewritten, done)
	var updates strings.Builder
	for _, ref := range refs {
		fmt.Fprintf(&updates, "update %s%s\x00%s\x00\x00", refPrefix(run), ref.Name, cmp.Or(done[ref.ID], ref.ID))
	}
	_, err = runner.Output(ctx, updates.String(), "update-ref", "--no-deref", "-z", "--stdin")
	return err
}

// copiesAmong returns the masked copies and the twins that are among ids, or in such a twin.
// The node leaves them out of a result, and the user's repository does not have them.
func (t *Tree) copiesAmong(repo *runs.Repo, ids []object.ID) (copies []object.ID) {
	named := map[object.ID]bool{}
	for _, id := range ids {
		named[id] = true
	}
	for _, twin := range repo.Twins {
		if named[twin] {
			copies = append(copies, twin)
			_, content, _ := object.ReadAll(t.base, twin, maxParsed) // unpack reports what is amiss
			_ = object.TreeEntries(content, t.base.Hash, func(_ []byte, id object.ID) { named[id] = true })
		}
	}
	for _, masked := range repo.Masked {
		if named[masked.As] {
			copies = append(copies, masked.As)
		}
	}
	slices.SortFunc(copies, object.ID.Compare)
	return slices.Compact(copies)
}

// unpack gives objects to git, which checks them as fsck would.
func unpack(ctx context.Context, runner git.Runner, from object.Source, hash object.Hash, ids []object.ID) error {
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := object.WritePack(writer, hash, from, ids)
		_ = writer.CloseWithError(err)
		written <- err
	}()
	err := runner.WithConfig("core.bigFileThreshold=16m").Stream(ctx, reader, nil, "unpack-objects", "--strict", "-q")
	_ = reader.Close()
	if writeErr := <-written; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	return err
}

// RemoveRefs deletes a run's refs from the repositories that still exist.
func (r *Result) RemoveRefs(ctx context.Context) {
	for _, t := range r.Trees {
		for i := range t.base.Repos {
			repo := &t.base.Repos[i]
			if !slices.ContainsFunc(t.allRefs(), func(ref protocol.Ref) bool { return ref.Repo == repo.Path }) {
				continue
			}
			runner := quiet(t.base.Git(repo))
			if deletions, _ := runner.Output(ctx, "", "for-each-ref", "--format=delete %(refname)", refPrefix(r.run.ID)); deletions != "" {
				if _, err := runner.Output(ctx, deletions, "update-ref", "--no-deref", "--stdin"); err != nil {
					r.Notice("the refs under %s could not be removed: %v", refPrefix(r.run.ID), err)
				}
				r.handBack(ctx, t, repo)
			}
		}
	}
}
