package pod

import (
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/config"
)

func TestAMissingPodIsBlamedOnItsDeadlineOnceThatHasPassed(t *testing.T) {
	for ends, want := range map[time.Time]string{
		{}:                   "was deleted",
		time.Now().Add(day):  "was deleted",
		time.Now().Add(-day): "its deadline has passed",
	} {
		p := new(home).pod(config.Node{Kubernetes: &config.Kubernetes{Ends: ends}}, "0123456789ab")
		if err := p.gone(nil); !isGone(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("with the deadline %v: got %v, want %q", ends, err, want)
		}
	}
}
