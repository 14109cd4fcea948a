package upkeep

import (
	"testing"

	"github.com/ferry/ferry/internal/config"
)

func TestGCVisitsAClusterWhoseNameHasGoneToAMachine(t *testing.T) {
	machine, cluster := config.Node{Name: "big", SSH: "big.test"}, config.Node{Name: "big", Kubernetes: new(config.Kubernetes)}
	if nodes := addNode(addNode([]config.Node{machine}, cluster), cluster); len(nodes) != 2 {
		t.Errorf("it visits %+v", nodes)
	}
}
