package spec

import (
	"slices"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/usage"
)

// metering refuses a limit on tokens that the proxy could not keep.
//
// A key that ferry holds works only through the proxy, which reads all requests to its host. Without such a key for a
// model, ferry does not know where the model is. The proxy then reads all traffic, and there must be no way around it.
func (in inputs) metering(n Network, agent Agent) (protocol.Metering, error) {
	metering := protocol.Metering{MaxTokens: max(in.options.Agent.MaxTokens, 0), Servers: agent.Servers}
	if metering.MaxTokens == 0 || agent.holdsModelKey() {
		return metering, nil
	}
	metering.OpensAll = true
	var way string
	switch {
	case n.Direct:
		way = "--net direct"
	case in.sandboxOptions().Kind == protocol.NoSandbox:
		way = "--sandbox none"
	case n.Advisory:
		way = "--net-advisory"
	case len(n.Proxy.Forward) > 0:
		way = "--forward"
	default:
		return metering, nil
	}
	const text = "--max-tokens cannot be kept: with %s the command could reach a model where ferry cannot count; nothing was sent"
	return metering, fault.New(fault.Uncontained, text, way).
		WithHint("let ferry hold the model's key with --key VAR@HOST, leave out %s, or lift the limit with --max-tokens 0", way)
}

func (a Agent) holdsModelKey() bool {
	servesModels := func(host string) bool {
		target, err := egress.ParseTarget(host, 443)
		return err == nil && usage.IsModelHost(target.Host) || slices.Contains(a.Servers, host)
	}
	return slices.ContainsFunc(a.Keys, func(key protocol.Key) bool { return slices.ContainsFunc(key.Hosts, servesModels) })
}
