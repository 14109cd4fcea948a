//go:build linux

package sandbox

import (
	"context"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

func choose(_ context.Context, spec protocol.Sandbox, nodeDir string) (*Maker, error) {
	if m, ok, err := choosePod(spec, nodeDir); ok {
		return m, err
	}
	if spec.Kind != "" && spec.Kind != "auto" && spec.Kind != "ns" || spec.Image != "" {
		return nil, fault.New(fault.Uncontained, "this node has no sandbox of the kind %q", spec.Kind)
	}
	return chooseNamespaces(spec)
}

func chooseNamespaces(spec protocol.Sandbox) (*Maker, error) {
	limits, err := findCgroups(spec)
	if err != nil {
		return nil, err
	}
	m := &Maker{info: protocol.SandboxInfo{Kind: "ns"}}
	m.host, m.inside = Identity()
	m.start = func(config Config) (*Sandbox, error) { return startLimited(config, limits) }
	return m, nil
}
