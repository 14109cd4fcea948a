package protocol

import (
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/tree"
)

// However the list is cut, what it names and what it counts add up to the changes that a user is shown.
func TestATreeGlanceCountsWhatItDoesNotList(t *testing.T) {
	var patch tree.Patch
	for _, path := range strings.Fields("a d/ d/e/ d/e/f d/g empty/ z") {
		patch = append(patch, tree.Entry{Path: path})
	}
	const shown = 5
	lengths := map[int]bool{}
	for listBytes := range 500 {
		glance := NewTreeGlance(tree.Key{}, patch, listBytes)
		listed, err := tree.ParsePatch(string(glance.Changes), MaxChanges)
		if err != nil {
			t.Fatal(err)
		}
		count := glance.More
		for i := range listed {
			if !leadsToChange(listed, i) {
				count++
			}
		}
		if count != shown {
			t.Fatalf("%v and %d more make %d, want %d", listed, glance.More, count, shown)
		}
		lengths[len(listed)] = true
	}
	if !lengths[0] || !lengths[4] || !lengths[len(patch)] {
		t.Errorf("the lists had only the lengths %v", lengths)
	}
}
