package kube

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ferry/ferry/internal/config"
)

// The test cluster has no registry to pull from.
func TestAThrottledPullIsWaitedFor(t *testing.T) {
	t.Setenv("PATH", "") // so asking for events starts nothing
	const (
		throttled = `{"waiting": {"reason": "ErrImagePull", "message": "pull QPS exceeded"}}`
		missing   = `{"waiting": {"reason": "ErrImagePull", "message": "not found"}}`
		backOff   = `{"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}`
		explained = `{"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image: ErrImagePull: not found"}}`
		running   = `{"running": {}}`
	)
	for _, c := range []struct {
		name   string
		states []string
		want   string
	}{
		{"it passes", []string{throttled, backOff, backOff, running}, "<nil>"},
		{"it lasts", []string{throttled, backOff}, "put off pulling"},
		{"the next try finds no image", []string{throttled, backOff, missing, running}, "was not found"},
		{"a back-off names another cause", []string{throttled, explained, running}, "was not found"},
		{"nothing was throttled", []string{backOff, running}, "was not found"},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &Watch{
				client: Client{new(config.Kubernetes)}, notice: t.Logf, told: map[string]bool{},
				changes: make(chan *Pod, len(c.states)), pod: new(Pod),
			}
			for _, state := range c.states {
				status := `{"initContainerStatuses": [{"name": "upload", "state": ` + state + `}]}`
				w.changes <- decode[*Pod](t, `{"metadata": {"uid": "1"}, "status": `+status+`}`)
			}
			if _, err := w.Until(t.Context(), (*Pod).AwaitsUpload); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s: got %v, want %q", c.name, err, c.want)
			}
		})
	}
}
