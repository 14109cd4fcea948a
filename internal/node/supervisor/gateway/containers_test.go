//go:build linux

package gateway

import (
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
)

func TestDockerHubIsAmongThePackagesOnlyWithAnEngine(t *testing.T) {
	hub := protocol.Registry{URL: "https://registry-1.docker.io", Kind: protocol.ImageSource}
	for _, c := range []Config{{HasDocker: true}, {}} {
		if listed := slices.Contains(c.registries(), hub); listed != c.HasDocker {
			t.Errorf("with an engine: %t, but Docker Hub is listed: %t", c.HasDocker, listed)
		}
	}
}
