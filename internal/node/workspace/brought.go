package workspace

import (
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/object"
)

// Brought is the content that home keeps from the exchanges of a live tree, which a capture can leave out.
// The zero value has nothing.
type Brought struct {
	// History has the objects of the command's commits. Home also has all that they lead to, for as long as
	// Receipts stand. The value is a commit's parents or a tag's target, so that neither is read again.
	History map[object.ID][]object.ID
	// Files has the blobs of the changes in the last exchange.
	Files map[object.ID]bool
	// Receipts name the history that each repository had been sent.
	Receipts []object.ID
}

// Has reports whether home keeps the object.
func (b Brought) Has(id object.ID) bool {
	_, inHistory := b.History[id]
	return inHistory || b.Files[id]
}

// A carry is one capture's use of what was brought before, and what home will have after it.
type carry struct {
	before, after Brought
	// anew says that the commits are not those of before with more on top, so that all are packed again, less known blobs.
	anew bool
}

func newCarry(before Brought, repos []*Repo) *carry {
	c := &carry{before: before, after: Brought{History: map[object.ID][]object.ID{}, Files: map[object.ID]bool{}}}
	for _, repo := range repos {
		c.after.Receipts = append(c.after.Receipts, repo.Receipt)
	}
	c.anew = !slices.Equal(before.Receipts, c.after.Receipts)
	if !c.anew {
		maps.Copy(c.after.History, before.History)
	}
	return c
}

// known returns the commits and tags that an object leads to, if home has it with all that it leads to.
func (c *carry) known(id object.ID) (links []link, ok bool) {
	ids, ok := c.before.History[id]
	if !ok || c.anew {
		return nil, false
	}
	for _, id := range ids {
		links = append(links, link{id: id})
	}
	return links, true
}

// forgetHistory lets home drop the commits, since no ref leads to them any more.
func (c *carry) forgetHistory() {
	c.anew = true
	clear(c.after.History)
}
