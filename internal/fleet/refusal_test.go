package fleet

import (
	"errors"
	"fmt"
	"testing"

	"github.com/ferry/ferry/internal/config"
)

func TestARefusalStaysShortInALargeFleet(t *testing.T) {
	p := Placer{Selection: Selection{Groups: make([][]config.Node, 1)}}
	for i := range 12 {
		node := config.Node{Name: fmt.Sprint("n", i), SSH: "host"}
		p.Groups[0] = append(p.Groups[0], node)
		p.PassOver(node, errors.New(fmt.Sprint("reason ", max(i, 6))))
	}
	want := "no node can take the run, and nothing was started: " +
		"[n0, n1, n2, n3 and 3 more: reason 6] [n7: reason 7] [n8: reason 8] [n9: reason 9] and 2 more reasons"
	if got := p.refusal().Error(); got != want {
		t.Errorf("got %q", got)
	}
}
