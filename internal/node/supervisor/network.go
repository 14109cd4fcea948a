//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/wire"
)

// proxyPort is the same in every sandbox that has it free, since tools key
// their caches by the variables that they read.
const proxyPort = 19128

// The files that a door puts in the shown folder.
const (
	bundleFile = "ca-bundle.pem"
	npmFile    = "npmrc"
)

// A door is a sandbox's one way out.
type door struct {
	protocol.Network
	box    *sandbox.Sandbox
	proxy  *egress.Proxy
	policy egress.Policy
	// address is the proxy's URL inside, and sidecar that of a proxy inside that commands go to first.
	address, sidecar        string
	trusts, onHomesLoopback bool
	home                    homeLine

	// listeners last as long as the door, and registries as long as packages are allowed.
	mu                    sync.Mutex
	listeners, registries []net.Listener
}

// tellCargo writes its config beside the trees, which the next trip clears away.
// Cargo takes a registry's replacement from no variable, but looks in each folder above a project.
func (r *run) tellCargo(config string) error {
	if config == "" {
		return nil
	}
	root, err := os.OpenRoot(r.workspace.Root())
	if err != nil {
		return err
	}
	defer root.Close()
	const folder, file = ".cargo", ".cargo/config.toml"
	if err := root.Mkdir(folder, 0o755); errors.Is(err, os.ErrExist) {
		return nil // the user has put one there
	}
	return errors.Join(root.WriteFile(file, []byte(config), 0o644), root.Chmod(file, 0o644), root.Chmod(folder, 0o755))
}

// show writes a file for the sandbox to read, unless it would be empty.
func (r *run) show(name string, content []byte) error {
	if len(content) == 0 {
		return nil
	}
	file := filepath.Join(r.folder.shown(), name)
	return errors.Join(os.WriteFile(file, content, 0o644), os.Chmod(file, 0o644))
}

// openDoor is called once r.box has started.
func (r *run) openDoor(trip *protocol.Trip) (*door, error) {
	d := &door{Network: trip.Network, box: r.box, onHomesLoopback: trip.Network.AtHome && r.maker.Info().Kind == protocol.NoSandbox}
	config, err := d.configure()
	if err != nil {
		return nil, fault.New(fault.Usage, "the run's network: %w", err)
	}
	if err := errors.Join(r.show(npmFile, []byte(d.Packages.Npm)), r.tellCargo(d.Packages.Cargo)); err != nil {
		return nil, err
	}
	config.Log = &egress.Log{Path: r.folder.attachment(protocol.TrafficLog)}
	if d.trusts = d.Capture || len(d.Keys)+len(d.Mute)+len(d.Roots)+len(d.MoreRoots) > 0; d.trusts {
		if config.Authority, err = egress.NewAuthority(r.folder.ID()); err != nil {
			return nil, err
		}
		if err := r.show(bundleFile, egress.Certificates(config.Authority.PEM(), config.Roots())); err != nil {
			return nil, err
		}
	}
	d.proxy = egress.New(config)
	if err = d.enforce(d.policy); err == nil {
		err = d.listen(r.notice)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *door) configure() (config egress.Config, err error) {
	rules, rulesErr := egress.ParseRules(slices.Concat(d.Rules, d.Hosts))
	mute, muteErr := egress.ParsePatterns(d.Mute...)
	d.policy = egress.Policy{Rules: rules, Registries: d.Packages.Registries, Keys: d.Keys, Mute: mute}
	config = egress.Config{Capture: d.Capture, Home: d.dialHome, Roots: sync.OnceValue(func() []byte {
		roots := d.Roots
		if len(roots) == 0 {
			roots = egress.SystemRoots()
		}
		return slices.Concat(d.MoreRoots, []byte("\n"), roots)
	})}
	for _, server := range d.HomesOwn {
		target, err := egress.ParseTarget(server, 0)
		if err != nil {
			return config, err
		}
		config.HomesOwn = append(config.HomesOwn, target)
	}
	if rules.Hosts.NameLoopback() {
		config.Sandbox = d.dialInside
	}
	if d.Upstream != "" {
		config.Upstream, err = egress.ParseUpstream(d.Upstream)
	}
	// A sidecar comes before the door, so that no key ever passes through it.
	if upstream := config.Upstream; err == nil && upstream != nil && upstream.Host == egress.SidecarHost {
		upstream.URL.Host = fmt.Sprint("127.0.0.1:", upstream.Port)
		d.sidecar, config.Upstream = upstream.URL.String(), nil
	}
	return config, errors.Join(rulesErr, muteErr, err)
}

// listen opens the forwarded ports, and then the proxy's own.
func (d *door) listen(notice func(string, ...any)) error {
	for _, forward := range d.Forward {
		target, err := egress.ParseTarget(forward.Target, 0)
		if err != nil {
			return err
		}
		listener, err := d.box.Listen(int(forward.Port))
		if errors.Is(err, syscall.EADDRINUSE) {
			notice("port %d is in use where the command runs, so it does not lead to %s", forward.Port, target)
			continue
		} else if err != nil {
			return fault.New(fault.Uncontained, "--forward cannot open port %d in the sandbox: %w", forward.Port, err).WithHint("give it another: --forward PORT:%s", target)
		}
		d.listeners = append(d.listeners, listener)
		go d.proxy.Forward(listener, target, func(ctx context.Context) (net.Conn, error) { return d.home.dial(ctx, forward.Target) })
	}
	listener, err := d.box.Listen(proxyPort)
	if err != nil {
		listener, err = d.box.Listen(0)
	}
	if err != nil {
		return fmt.Errorf("opening the proxy's port in the sandbox: %w", err)
	}
	d.listeners, d.address = append(d.listeners, listener), "http://"+listener.Addr().String()
	go d.proxy.Serve(listener)
	return nil
}

// enforce also puts a registry that is on home's loopback on the same port
// inside: its URL is in lockfiles, and Go never uses a proxy for loopback.
func (d *door) enforce(policy egress.Policy) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	closeAll(d.registries)
	d.registries = nil
	if err := d.proxy.Enforce(policy); err != nil || !policy.Packages {
		return err
	}
	for _, registry := range policy.Registries {
		target, err := egress.TargetOfURL(registry.URL)
		if err != nil || !egress.IsLoopback(target.Host) || d.onHomesLoopback {
			continue
		}
		// A port that is taken serves another of the registries.
		if listener, err := d.box.Listen(int(target.Port)); err == nil {
			d.registries = append(d.registries, listener)
			go d.proxy.Forward(listener, target, func(ctx context.Context) (net.Conn, error) { return d.dialHome(ctx, target.Port) })
		}
	}
	return nil
}

func closeAll(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close()
	}
}

func (d *door) dialInside(port uint16) (net.Conn, error) { return d.box.Dial(int(port)) }

// dialHome connects to home's loopback. On home's own machine that needs no client to be attached.
func (d *door) dialHome(ctx context.Context, port uint16) (net.Conn, error) {
	if d.AtHome {
		return egress.DialNamed(ctx, egress.AtHome(port))
	}
	return d.home.dial(ctx, egress.AtHome(port))
}

// env is what leads a command to the door.
func (d *door) env() []string { return d.envFor(d.policy, d.sidecar) }

func (d *door) envFor(policy egress.Policy, sidecar string) (env []string) {
	set := func(value string, names ...string) {
		for _, name := range names {
			env = append(env, name+"="+value)
		}
	}
	if policy.Packages {
		if env = slices.Clone(d.Packages.Env); d.Packages.Npm != "" {
			set(path.Join(protocol.ShownDir, npmFile), "NPM_CONFIG_GLOBALCONFIG")
		}
	}
	if d.trusts {
		set(path.Join(protocol.ShownDir, bundleFile), "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
			"PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE")
	}
	if policy.Direct && !d.Capture && d.Upstream == "" && len(policy.Keys)+len(policy.Hosts.HomePorts())+len(d.HomesOwn) == 0 {
		return env
	}
	first, own := d.address, "localhost,127.0.0.1,::1"
	if sidecar != "" {
		first = sidecar
	}
	// A rule that names the node's loopback can work only if such requests come to the proxy.
	if policy.Hosts.NameLoopback() {
		own = ""
	}
	set(first, "http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
	set(own, "no_proxy", "NO_PROXY")
	set(d.address, "FERRY_PROXY")
	set(egress.HomeHost, "HOST_GATEWAY")
	if len(policy.Hosts) > 0 || policy.Public || policy.Packages {
		set("1", "NODE_USE_ENV_PROXY") // some versions of Node print a warning for it
	}
	return env
}

// forSetup lets packages in, and no key out, until end is called.
func (d *door) forSetup() (env []string, end func()) {
	// openDoor has passed the rules and the keys, so nothing here can fail.
	rules, _ := egress.ParseRules(d.Rules)
	rules.Packages = true
	policy := egress.Policy{Rules: rules, Registries: d.policy.Registries}
	_ = d.enforce(policy)
	return d.envFor(policy, ""), func() { _ = d.enforce(d.policy) }
}

// serve runs beside a client's connection, and returns when session has ended.
func (d *door) serve(session *wire.Session) {
	egress.ServeErrands(session, func(errand protocol.Errand) (net.Conn, error) {
		switch {
		case errand.Inside != 0:
			return d.dialInside(errand.Inside)
		case errand.Offer:
			d.home.offer(session)
		default:
			d.proxy.Renew(errand.Renew)
		}
		return nil, nil
	})
}

// report may be called at any time.
func (d *door) report() protocol.NetworkReport { return d.proxy.Log.Report() }

// close completes the run's attachments.
func (d *door) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	closeAll(slices.Concat(d.listeners, d.registries))
	d.proxy.Close()
	d.proxy.Log.Close()
}
