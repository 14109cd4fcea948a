package ferry

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
	"github.com/ferry/ferry/internal/registries"
)

// Network says what the command may reach, and what may reach it.
type Network struct {
	// Allow lists rules: HOST[:PORT], *.DOMAIN, ADDRESS/BITS, packages, public,
	// direct, or none, which also cancels the config's and the agent's.
	Allow []string
	// Capture records whole requests and replies for [Client.Traffic].
	Capture *bool
	// UpstreamProxy is the URL of a proxy to go out through. UpstreamCA is a
	// file with more certificates to trust, such as that proxy's.
	UpstreamProxy, UpstreamCA string
	// Publish puts ports of the sandbox on this machine's loopback: [LOCAL:]PORT.
	// Forward does the reverse, for anything that this machine can reach:
	// [[INSIDE:]HOST:]PORT. Both last only while a caller is attached.
	Publish, Forward []string
	// Advisory accepts a cluster that cannot keep the command from going around the proxy.
	Advisory *bool
}

type networkSettings struct {
	egress.Rules
	advisory bool
	upstream *egress.Upstream
	publish  []protocol.Published
	// homePorts are those of message.HomesOwn.
	homePorts []uint16
	message   protocol.Network
}

// settleNetwork sets s.network. The agent is settled by then.
func (s *settings) settleNetwork(ctx context.Context, k *call) (err error) {
	n, options, defaults := &s.network, s.Network, s.config.Run.Network
	if n.message.Rules, n.Rules, err = netRules(defaults.Allow, options.Allow); err != nil {
		return fault.New(fault.Usage, "--net: %w", err).WithHint("%s", fault.From(err, fault.Usage).Hint)
	}
	if s.sandbox.Direct = n.Direct; n.None && len(s.Agent.Keys) > 0 {
		k.notice("with --net none, no key can be used")
	}
	if n.None {
		s.agent.keys, s.agent.logins = nil, nil
	} else {
		n.allowAgent(&s.agent)
	}
	n.message.Capture = *cmp.Or(options.Capture, defaults.Capture, new(false))
	n.advisory = *cmp.Or(options.Advisory, defaults.Advisory, new(false))
	if n.message.Upstream = cmp.Or(options.UpstreamProxy, defaults.UpstreamProxy); n.message.Upstream != "" {
		if n.upstream, err = egress.ParseUpstream(n.message.Upstream); err != nil {
			return fault.New(fault.Usage, "--upstream-proxy: %w", err).WithHint("give one such as http://proxy.example.com:3128")
		}
	}
	if file := cmp.Or(options.UpstreamCA, defaults.UpstreamCA); file != "" {
		if n.message.MoreRoots, err = readCA(k.fromDir(file)); err != nil {
			return fault.New(fault.Usage, "--upstream-ca: %w", err).WithHint("give a file with the certificate of the proxy's CA, in PEM or DER")
		}
	}
	if n.publish, err = parsePublished(slices.Concat(defaults.Publish, options.Publish)); err != nil {
		return err
	}
	if n.message.Forward, err = parseForwards(slices.Concat(defaults.Forward, options.Forward)); err != nil {
		return err
	}
	for _, right := range n.reach() {
		if right != "none" {
			s.grant("net " + right)
		}
	}
	return nil
}

func (n *networkSettings) allowAgent(a *agentSettings) {
	n.message.Keys, n.message.Mute = a.keys, a.mute
	n.message.Hosts = slices.DeleteFunc(slices.Clone(a.hosts), func(host string) bool { return slices.Contains(n.message.Rules, host) })
	// In the agent's settings here, loopback means this machine. In a rule it means the node.
	for _, server := range a.servers {
		if target, err := egress.ParseTarget(server, 0); err == nil && egress.IsLoopback(target.Host) && !n.Hosts.Match(target) {
			n.message.HomesOwn = append(n.message.HomesOwn, server)
			n.homePorts = append(n.homePorts, target.Port)
		}
	}
}

// netRules lays the flags over the config. "none" cancels what comes before it,
// and gives way to what a later source adds.
func netRules(configured, flags []string) (given []string, rules egress.Rules, err error) {
	if rules, err = config.ParseNet(flags); err != nil || rules.None {
		return []string{"none"}, rules, err
	}
	for _, text := range slices.Concat(configured, flags) {
		if one, _ := config.ParseNet([]string{text}); one.None || rules.None {
			given, rules.None = nil, one.None
		}
		if !slices.Contains(given, text) {
			given = append(given, text)
		}
	}
	rules, err = config.ParseNet(given)
	return given, rules, err
}

// fromDir resolves a path of the user's as if ferry had been started in the client's folder.
func (k *call) fromDir(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(k.client.Dir, path)
}

// readCA returns a file's certificates in PEM. Burp exports its own in DER.
func readCA(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if _, err := x509.ParseCertificate(content); err == nil {
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: content}), nil
	}
	if bundle := egress.Certificates(content); x509.NewCertPool().AppendCertsFromPEM(bundle) {
		return bundle, nil
	}
	return nil, fmt.Errorf("%q holds no certificate", path)
}

// prepareNetwork runs before a node is asked for. It sets t.run.Tunnels.
func (t *trip) prepareNetwork(ctx context.Context) error {
	n := &t.network
	agentHosts, err := egress.ParsePatterns(n.message.Hosts...)
	if err != nil {
		return fault.New(fault.Usage, "a host of the agent: %w", err).WithHint("write it as for --net")
	}
	homePorts := append(slices.Concat(n.Hosts, agentHosts).HomePorts(), n.homePorts...)
	if n.upstream != nil && n.upstream.Host == egress.HomeHost {
		homePorts = append(homePorts, n.upstream.Port)
	}
	authorities := registries.AuthorityFiles()
	if n.Packages || t.Tools.Setup != "" {
		found := registries.Find(ctx, t.home.Dir, t.notice)
		n.message.Packages, authorities = found.Packages, append(authorities, found.AuthorityFiles...)
		for _, registry := range found.Registries {
			if target, err := egress.TargetOfURL(registry.URL); err == nil && egress.IsLoopback(target.Host) {
				homePorts = append(homePorts, target.Port)
			}
		}
	}
	if t.reachesOut() {
		n.message.MoreRoots = withAuthorities(n.message.MoreRoots, authorities)
	}
	if nodes := t.placer.Nodes(); t.sandbox.Kind == protocol.NoSandbox && len(nodes) == 1 && reach.IsLocal(nodes[0]) {
		n.dropLoops()
	}
	t.run.Tunnels = protocol.Tunnels{Publish: n.publish}
	for _, port := range homePorts {
		t.run.Tunnels.Dial = append(t.run.Tunnels.Dial, egress.AtHome(port))
	}
	for _, forward := range n.message.Forward {
		t.run.Tunnels.Dial = append(t.run.Tunnels.Dial, forward.Target)
	}
	if mayClose := len(n.publish)+len(n.message.Forward) > 0 && egress.KeeperOf(ctx) == nil; mayClose && t.Detach {
		t.notice("ports are open only while ferry is attached, as by `ferry attach`")
	} else if mayClose && t.run.IsSession() {
		t.notice("ports are open only during an exec; `ferry session port %s` keeps them so", t.run.Session.Name)
	}
	return context.Cause(ctx)
}

// dropLoops is for a command on home's own loopback, where a port that leads to itself is there already.
func (n *networkSettings) dropLoops() {
	n.publish = slices.DeleteFunc(n.publish, func(p protocol.Published) bool { return p.Local == p.Port })
	n.message.Forward = slices.DeleteFunc(n.message.Forward, func(f protocol.Forward) bool {
		target, _ := egress.ParseTarget(f.Target, 0) // parseForward wrote it
		return egress.IsLoopback(target.Host) && target.Port == f.Port
	})
}

// reachesOut reports whether anything at all may leave the sandbox.
func (s *settings) reachesOut() bool {
	return s.Tools.Setup != "" || !s.network.None && len(s.network.message.Rules)+len(s.network.message.Hosts) > 0
}

// withAuthorities adds the certificates in files to roots. A file that cannot be
// read is of no use to the user's own tools either.
func withAuthorities(roots []byte, files []string) []byte {
	texts := [][]byte{roots}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(files))) {
		content, _ := os.ReadFile(file)
		texts = append(texts, content)
	}
	return egress.Certificates(texts...)
}

// packNetwork fills in its part of the trip for t.run.Node.
func (t *trip) packNetwork(ctx context.Context, message *protocol.Trip) error {
	message.Network = t.network.message
	message.Network.AtHome = reach.IsLocal(t.run.Node)
	// A node in a container or a pod has no CAs of its own.
	if !message.Network.AtHome && t.run.Node.SSH == "" && t.reachesOut() {
		message.Network.Roots = egress.SystemRoots()
	}
	return nil
}

// reach says in words all that the command may connect to.
func (n *networkSettings) reach() []string {
	words := append(append([]string{}, n.message.Rules...), n.message.Hosts...)
	for _, forward := range n.message.Forward {
		words = append(words, fmt.Sprintf("port %d to %s", forward.Port, forward.Target))
	}
	if n.upstream != nil {
		words = append(words, "through "+n.upstream.String())
	}
	return words
}

func (t *trip) planNetwork(plan *Plan) { plan.Net = t.network.reach() }

// flagsGiven names the flags that a run in place cannot honour.
func (n Network) flagsGiven() (flags []string) {
	for flag, given := range map[string]bool{
		"--net": len(n.Allow) > 0, "--capture": n.Capture != nil && *n.Capture, "--upstream-proxy": n.UpstreamProxy != "",
		"--upstream-ca": n.UpstreamCA != "", "-p": len(n.Publish) > 0, "--forward": len(n.Forward) > 0,
	} {
		if given {
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	return flags
}
