//go:build linux

package sandbox

import (
	"context"
	"path/filepath"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

func choose(ctx context.Context, spec protocol.Sandbox, nodeDir string) (*Maker, error) {
	if m, ok, err := choosePod(spec, nodeDir); ok {
		return m, err
	}
	if spec.Image != "" {
		return chooseContainer(ctx, spec, filepath.Dir(nodeDir))
	}
	if flag := needsImage(spec); flag != "" {
		return nil, fault.New(fault.Uncontained, "%s needs a container", flag).WithHint("name one with --image, or leave out %s", flag)
	}
	limits, err := findCgroups(spec)
	if err != nil {
		return nil, err
	}
	if spec.Kind == protocol.NoSandbox {
		return chooseNone(spec, limits), nil
	}
	return chooseNamespaces(limits), nil
}

// chooseNamespaces boots the first sandbox at once, while home is still busy with its snapshot.
func chooseNamespaces(limits confiner) *Maker {
	early := make(chan *Sandbox, 1)
	go func() {
		defer close(early)
		if s, err := boot(limits); err == nil { // Start meets an error again
			early <- s
		}
	}()
	m := &Maker{info: protocol.SandboxInfo{Kind: protocol.Namespaces}}
	m.host, m.inside = Identity()
	m.start = func(config Config) (s *Sandbox, err error) {
		if s = <-early; s == nil {
			if s, err = boot(limits); err != nil {
				return nil, err
			}
		}
		return s.build(config)
	}
	m.close = func() {
		if s := <-early; s != nil {
			s.release()
		}
	}
	return m
}

// needsImage names a flag in spec that only a container can honour, or is empty.
func needsImage(spec protocol.Sandbox) string {
	switch {
	case spec.Kind == protocol.Docker || spec.Kind == protocol.Podman:
		return "--sandbox " + spec.Kind
	case spec.Entrypoint:
		return "--entrypoint"
	case len(spec.CapAdd) > 0:
		return "--cap-add"
	case spec.Kind == protocol.NoSandbox:
		return "" // which has sudo and the network anyway
	case spec.AllowSudo:
		return "--allow-sudo"
	case spec.Direct:
		return "--net direct"
	}
	return ""
}
