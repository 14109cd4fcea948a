//go:build linux

package backend

import (
	"context"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/backend/namespaces"
)

type kind = sandbox.Kind

// Choose returns the back end for spec, which the caller closes. It refuses, with a *fault.Error,
// a sandbox that this node cannot make. nodeDir is the node's folder in ferry's state folder.
func Choose(ctx context.Context, spec protocol.Sandbox, nodeDir string) (sandbox.Backend, error) {
	request := sandbox.Request{Spec: spec, NodeDir: nodeDir}
	for _, k := range kinds {
		if !k.Serves(request) {
			continue
		}
		if spec.Docker && k != (namespaces.Kind{}) {
			return nil, protocol.NoDockerIn("in this one")
		}
		return k.NewBackend(ctx, request)
	}
	return nil, fault.New(fault.Uncontained, "the node has no sandbox of the kind %q", spec.Kind).WithHint("leave out --sandbox")
}
