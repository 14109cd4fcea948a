package workspace

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// withoutOneWay drops the changes to files that were sent one way. Of those that
// the user's rules ignore, it names the first. An edit to any other, which stood
// in for a file of home's, is kept.
func (c *capture) withoutOneWay(changes []tree.Change) []tree.Change {
	var dropped []string
	selectors := map[string]*selector{}
	changes = slices.DeleteFunc(changes, func(change tree.Change) bool {
		oneWay := change.Old.Flags&protocol.OneWay != 0
		switch {
		case !oneWay || !change.Old.Mode.IsBlob():
		case change.New.Exists() && !c.selectorIn(tree.Parent(change.Path), selectors).guessed.ignores(change.Path):
			c.keep(c.strayAt(change.Path, "it was sent one way"))
		default:
			dropped = append(dropped, change.Path)
		}
		return oneWay
	})
	const reason = "it is ignored, so it was sent one way"
	if len(dropped) == 1 {
		c.notes.add(dropped[0], reason)
	} else if len(dropped) > 1 {
		c.notes.add(dropped[0], fmt.Sprintf("%s; so were %d more that changed", reason, len(dropped)-1))
	}
	return changes
}

// selectorIn returns the selector inside a folder that the scan has entered. known remembers the answers.
func (c *capture) selectorIn(folder string, known map[string]*selector) *selector {
	if known[folder] == nil {
		above := c.newSelector(new(notes), nil)
		if folder != "" {
			above = c.selectorIn(tree.Parent(folder), known)
		}
		known[folder] = above.enter(c.cache.Find(folder))
	}
	return known[folder]
}
