//go:build linux

// Package gateway connects a sandbox to the proxy of package egress. It opens the
// ports inside, writes the variables and files that lead tools there, and dials
// through an attached client what only home can reach.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/divert"
	"github.com/ferry/ferry/internal/usage"
	"github.com/ferry/ferry/internal/wire"
)

// proxyPort is the same in every sandbox that has it free, since tools key
// their caches by the variables that they read.
const proxyPort = 19128

// A Loopback is a sandbox's loopback interface, as seen from outside.
type Loopback interface {
	// Listen opens a port inside. Zero picks a free one.
	Listen(port int) (net.Listener, error)
	Dial(port int) (net.Conn, error)
	// ListenForLookups opens the name server's port, and Configure changes routes and rules.
	ListenForLookups() (net.PacketConn, error)
	Configure(divert.Request) error
}

// Config says what a gateway lets through, and where it keeps its files.
type Config struct {
	protocol.Network
	// Run is the run's id, which names its certificate authority.
	Run string
	// Shown is the folder that the sandbox sees at protocol.ShownDir, and Workspace the one at protocol.WorkspaceDir.
	Shown, Workspace string
	// TrafficLog is the file that lists the requests.
	TrafficLog string
	// SharesLoopback says that the sandbox has no network of its own.
	SharesLoopback bool
	// OwnNetwork says that it has one with nothing but loopback, in which the gateway answers look-ups.
	OwnNetwork bool
	// Sockets are those of the forwards that have a path inside. The gateway takes them over.
	Sockets []Socket
	// ImageSources are the URLs that the image's own package manager uses.
	ImageSources []string
	// HasDocker says that the sandbox has an engine of its own.
	HasDocker bool
	// PutInHome writes the files of Packages in the private home. It may be nil.
	PutInHome func([]protocol.HomeFile) error
	// Notice takes a line for the user.
	Notice func(string)
	// Widened is called before the sandbox gets a right that it did not start with. It may be nil.
	Widened func()
	// Use keeps a session from being idle until done is called. It may be nil.
	Use func() (done func())
}

// A Gateway is a sandbox's one way out.
type Gateway struct {
	config Config
	inside movable
	proxy  *egress.Proxy
	// address is the proxy's URL inside, and sidecar that of a proxy inside that commands go to first.
	address, sidecar string
	home             reverseDialer

	mu sync.Mutex
	// policy is the commands'. inForce is another while a set-up runs, and has the same Changes.
	policy, inForce egress.Policy
	listener        net.Listener
	diversion       *diversion
	// forwards are the ports inside that the user has named, and doors those that the policy calls for.
	forwards, doors map[uint16]opening
	amended         []protocol.Amendment
	closed          bool
}

// Open starts the proxy, and opens its port and the forwarded ones inside.
func Open(inside Loopback, config Config) (*Gateway, error) {
	g := &Gateway{config: config, forwards: map[uint16]opening{}, doors: map[uint16]opening{}}
	g.inside.current.Store(&inside)
	proxyConfig, err := g.configure()
	if err != nil {
		return nil, fault.New(fault.Usage, "the run's network: %w", err)
	}
	if err := config.writePackageSettings(); err != nil {
		return nil, err
	}
	if config.needsBundle() {
		if proxyConfig.Authority, err = egress.NewAuthority(config.Run); err != nil {
			return nil, err
		}
		bundle := egress.Certificates(proxyConfig.Authority.PEM(), proxyConfig.Roots())
		if err := errors.Join(config.show(bundleFile, bundle), config.show(trustStoreFile, egress.JavaTrustStore(bundle))); err != nil {
			return nil, err
		}
	}
	g.proxy = egress.New(proxyConfig)
	g.diversion = g.startDiversion()
	g.serveSockets()
	err = g.enforce(g.policy)
	if err == nil {
		err = g.listen()
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// configure sets the policy and the sidecar, and returns the proxy's config.
func (g *Gateway) configure() (config egress.Config, err error) {
	network := &g.config.Network
	rules, rulesErr := egress.ParseRules(slices.Concat(network.Rules, network.Hosts))
	mute, muteErr := egress.ParsePatterns(network.Mute...)
	g.policy = egress.Policy{Rules: rules, Registries: g.config.registries(), Keys: network.Keys, Mute: mute}
	config = egress.Config{
		Run:     g.config.Run,
		Capture: network.Capture,
		Home:    g.dialHome,
		Roots:   sync.OnceValue(g.config.roots),
		Log:     &egress.Log{Path: g.config.TrafficLog},
	}
	metering := network.Metering
	servers, serversErr := egress.ParsePatterns(metering.Servers...)
	config.Metering = egress.Metering{
		Meter: usage.NewMeter(metering.MaxTokens), Servers: servers, OpensModels: metering.MaxTokens > 0, OpensAll: metering.OpensAll,
	}
	for _, server := range network.HomesOwn {
		target, err := egress.ParseTarget(server, 0)
		if err != nil {
			return config, err
		}
		config.HomesOwn = append(config.HomesOwn, target)
	}
	if rules.Hosts.NameLoopback() {
		config.Sandbox = g.dialInside
	}
	if network.Upstream != "" {
		if config.Upstream, err = egress.ParseUpstream(network.Upstream); err == nil {
			config.Upstream.Unproxied, err = egress.ParsePatterns(network.Unproxied...)
		}
	}
	// A sidecar comes before the gateway, so that no key ever passes through it.
	if upstream := config.Upstream; err == nil && upstream != nil && upstream.Host == egress.SidecarHost {
		upstream.URL.Host = fmt.Sprint("127.0.0.1:", upstream.Port)
		g.sidecar = upstream.URL.String()
		config.Upstream = nil
	}
	return config, errors.Join(rulesErr, muteErr, serversErr, err)
}

// listen opens the forwarded ports, and then the proxy's own.
func (g *Gateway) listen() error {
	for _, forward := range g.config.Forward {
		if forward.Socket != "" {
			continue
		}
		opened, err := g.forward(forward)
		switch {
		case errors.Is(err, syscall.EADDRINUSE):
			const text = "port %d is in use where the command runs, so it does not lead to %s"
			g.config.Notice(fmt.Sprintf(text, forward.Port, forward.Target))
		case err != nil:
			return fault.New(fault.Uncontained, "--forward cannot open port %d in the sandbox: %w", forward.Port, err).
				WithHint("give it another: --forward PORT:%s", forward.Target)
		default:
			g.forwards[forward.Port] = opened
		}
	}
	listener, err := g.inside.Listen(proxyPort)
	if err != nil {
		listener, err = g.inside.Listen(0)
	}
	if err != nil {
		return fmt.Errorf("opening the proxy's port in the sandbox: %w", err)
	}
	g.listener = listener
	g.address = "http://" + listener.Addr().String()
	go g.proxy.Serve(listener)
	return nil
}

// enforce ends every connection, and puts a policy in force with all that the user has changed so far.
func (g *Gateway) enforce(policy egress.Policy) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	policy.Changes = g.policy.Changes
	policy.Registries = g.policy.Registries
	g.inForce = policy
	if err := g.proxy.Enforce(policy); err != nil {
		return err
	}
	g.followPolicy()
	return nil
}

// dialForClient connects to a port inside. The port counts as in use for as long as the connection is open.
func (g *Gateway) dialForClient(port uint16) (net.Conn, error) {
	conn, err := g.dialInside(port)
	if err != nil || g.config.Use == nil {
		return conn, err
	}
	return egress.OnClose(conn, g.config.Use()), nil
}

func (g *Gateway) dialInside(port uint16) (net.Conn, error) { return g.inside.Dial(int(port)) }

// dialHome connects to home's loopback. On home's own machine that needs no client to be attached.
func (g *Gateway) dialHome(ctx context.Context, port uint16) (net.Conn, error) {
	if g.config.AtHome {
		return egress.DialNamed(ctx, egress.AtHome(port))
	}
	return g.home.dial(ctx, egress.AtHome(port))
}

// ForSetup lets packages in, and no key out, until end is called. It returns the variables for the set-up.
func (g *Gateway) ForSetup() (env []string, end func()) {
	// Open has accepted the rules and the keys, so nothing here can fail.
	rules, _ := egress.ParseRules(g.config.Rules)
	rules.Packages = true
	_ = g.enforce(egress.Policy{Rules: rules})
	g.mu.Lock()
	defer g.mu.Unlock()
	commands := g.policy
	return g.envFor(g.inForce, ""), func() { _ = g.enforce(commands) }
}

// ServeTunnels answers a client's tunnel requests, and returns when its session has ended.
func (g *Gateway) ServeTunnels(session *wire.Session) {
	egress.ServeTunnelRequests(session, func(request protocol.TunnelRequest) (net.Conn, error) {
		switch {
		case request.Inside != 0:
			return g.dialForClient(request.Inside)
		case request.Amend != nil:
			return nil, g.amend(*request.Amend)
		case request.AwaitRejection != "":
			g.proxy.AwaitRejection(request.AwaitRejection, session.Done())
		case request.Offer:
			g.home.offer(session)
		default:
			g.proxy.Renew(request.Renew)
		}
		return nil, nil
	})
}

// Report says what has become of the requests so far. It may be called at any time.
func (g *Gateway) Report() protocol.NetworkReport { return g.proxy.Log.Report() }

// Meter counts the tokens that the sandbox uses.
func (g *Gateway) Meter() *usage.Meter { return g.proxy.Meter }

// Close ends every connection, and completes the traffic log.
func (g *Gateway) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	if g.listener != nil {
		_ = g.listener.Close()
	}
	closeAll(g.forwards)
	closeAll(g.doors)
	g.closeSockets()
	g.diversion.close()
	g.proxy.Close()
	g.proxy.Log.Close()
}
