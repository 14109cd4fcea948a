package serve

import (
	"io"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
)

// DiffParams say which patch to write.
type DiffParams struct {
	OnRun
	Fetching
	// Paths limit the patch to those files and folders. They may have git's wildcards.
	Paths []string `json:"paths,omitempty"`
	// Stat writes a line for each file instead of a patch.
	Stat bool `json:"stat,omitempty"`
	// NameOnly writes only paths.
	NameOnly bool `json:"name_only,omitempty"`
	// Held writes only what has not landed.
	Held bool `json:"held,omitempty"`
	// Masked shows secrets as the command saw them, as placeholders. Set it if a model will read the patch.
	Masked bool `json:"masked,omitempty"`
	// Tree is the folder here of the one tree to write, with paths from its top.
	Tree string `json:"tree,omitempty"`
	// Against is another run, from whose files the patch leads.
	Against string `json:"against,omitempty"`
}

func (c *call) diff(p DiffParams) (Content, error) {
	options := ferry.DiffOptions{
		Paths: p.Paths, Stat: p.Stat, NameOnly: p.NameOnly, Held: p.Held, Masked: p.Masked, Tree: p.Tree, Against: p.Against,
	}
	return c.fetch(p.Fetching, "the patch", func(out io.Writer) error { return c.client.Diff(c.ctx, p.Run, out, options) })
}

// Resolve says what becomes of conflicts. Edits that combine cleanly are merged under each.
type Resolve string

const (
	Hold      Resolve = "hold"      // nothing is written if there is any conflict
	Mark      Resolve = "mark"      // conflict markers are written into text files
	Overwrite Resolve = "overwrite" // the other side wins, and the bytes that it replaces are saved
)

func (r Resolve) public() (ferry.Resolve, error) {
	switch r {
	case "", Hold:
		return ferry.HoldConflicts, nil
	case Mark:
		return ferry.MarkConflicts, nil
	case Overwrite:
		return ferry.Overwrite, nil
	}
	return 0, fault.New(fault.Usage, "%q is no way to resolve conflicts", r).WithHint("use hold, mark or overwrite")
}

// UndoParams say how to take a landing back.
type UndoParams struct {
	OnRun
	// Resolve says what becomes of conflicts. The default is "hold".
	Resolve Resolve `json:"resolve,omitempty"`
}

func (c *call) undo(p UndoParams) (*ferry.Result, error) {
	resolve, err := p.Resolve.public()
	if err != nil {
		return nil, err
	}
	return c.client.Undo(c.ctx, p.Run, resolve)
}

// ApplyParams say how to land a result.
type ApplyParams struct {
	UndoParams
	// Paths limit the landing to those files and folders. A protected file lands if it is named here.
	Paths []string `json:"paths,omitempty"`
	// Guarded keeps a protected or ignored file out even if Paths names it, for paths that someone else has chosen.
	Guarded bool `json:"guarded,omitempty"`
	// Allow has globs for protected paths that may land.
	Allow []string `json:"allow,omitempty"`
	// Force lands the result even if another repository or folder has taken the place of its checkout.
	Force bool `json:"force,omitempty"`
	// Branch puts the result on a branch instead, and touches no file.
	Branch string `json:"branch,omitempty"`
	// Commits also puts the command's commits on the current branch.
	Commits bool `json:"commits,omitempty"`
}

func (c *call) apply(p ApplyParams) (*ferry.Result, error) {
	resolve, err := p.Resolve.public()
	if err != nil {
		return nil, err
	}
	return c.client.Apply(c.ctx, p.Run, ferry.ApplyOptions{
		Paths: p.Paths, Guarded: p.Guarded, Allow: p.Allow, Resolve: resolve, Force: p.Force, Branch: p.Branch, Commits: p.Commits,
	})
}

// DropParams say what may be discarded.
type DropParams struct {
	OnRun
	// Force also drops a run whose node cannot be reached, or whose record is damaged.
	Force bool `json:"force,omitempty"`
}

func (c *call) drop(p DropParams) (*ferry.Result, error) {
	return c.client.Drop(c.ctx, p.Run, ferry.DropOptions{Force: p.Force})
}
