//go:build linux

package transfer

import (
	"testing"

	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/node/workspace"
)

func TestARunIsNotCapturedFromAnotherMachineThatSharesItsFolder(t *testing.T) {
	for _, c := range []struct {
		name            string
		spec            runfolder.Spec
		shared, refused bool
	}{
		{"another machine", runfolder.Spec{Machine: "there"}, true, true},
		{"a disk that was moved", runfolder.Spec{Machine: "there"}, false, false},
		{"a reboot", runfolder.Spec{Machine: "here"}, true, false},
		{"a machine that was renamed", runfolder.Spec{Machine: "there", Boot: workspace.Boot()}, true, false},
		{"no machine on record", runfolder.Spec{}, true, false},
	} {
		if err := checkMachine("id", c.spec, "here", c.shared); (err != nil) != c.refused {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}
