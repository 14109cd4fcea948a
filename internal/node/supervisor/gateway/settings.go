//go:build linux

package gateway

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/docker"
)

// The files that a gateway puts in the shown folder.
const (
	bundleFile = "ca-bundle.pem"
	npmFile    = "npmrc"
)

// bundleVariables are those by which tools find the certificates that they trust.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
	"PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE",
}

// needsBundle reports whether commands must trust other certificates than the sandbox's own.
func (c *Config) needsBundle() bool {
	return c.Capture || c.Metering.MaxTokens > 0 || len(c.Keys)+len(c.Mute)+len(c.Roots)+len(c.MoreRoots) > 0
}

// roots returns, as PEM, the authorities that hosts are checked against.
func (c *Config) roots() []byte {
	roots := c.Roots
	if len(roots) == 0 {
		roots = egress.SystemRoots()
	}
	return slices.Concat(c.MoreRoots, []byte("\n"), roots)
}

// show writes a file for the sandbox to read, unless it would be empty.
func (c *Config) show(name string, content []byte) error {
	if len(content) == 0 {
		return nil
	}
	file := filepath.Join(c.Shown, name)
	return errors.Join(os.WriteFile(file, content, 0o644), os.Chmod(file, 0o644))
}

// writePackageSettings writes the files that tell package managers of the user's registries.
func (c *Config) writePackageSettings() error {
	if c.PutInHome != nil && len(c.Packages.Registries) > 0 {
		if err := c.PutInHome(c.Packages.Files); err != nil {
			c.Notice("the settings of your package mirrors could not be written: " + err.Error())
		}
	}
	return errors.Join(c.show(npmFile, []byte(c.Packages.Npm)), c.writeCargoConfig())
}

// registries lists all that the rule `packages` stands for.
func (c *Config) registries() []protocol.Registry {
	all := slices.Clone(c.Packages.Registries)
	for _, address := range c.ImageSources {
		all = append(all, protocol.Registry{URL: address, Kind: protocol.ImageSource})
	}
	if c.HasDocker {
		all = append(all, dockerHub()...)
	}
	return all
}

// writeCargoConfig writes beside the trees, where the next trip clears it away. Cargo
// takes a registry's replacement from no variable, but looks in each folder above a project.
func (c *Config) writeCargoConfig() error {
	if c.Packages.Cargo == "" {
		return nil
	}
	root, err := os.OpenRoot(c.Workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	const folder, file = ".cargo", ".cargo/config.toml"
	if err := root.Mkdir(folder, 0o755); errors.Is(err, os.ErrExist) {
		return nil // the user has put one there
	}
	// A command may be running, so nothing that it has put in the file's place is opened.
	made, err := root.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = made.WriteString(c.Packages.Cargo)
	return errors.Join(err, made.Chmod(0o644), made.Close(), root.Chmod(folder, 0o755))
}

// Env returns the variables that lead a command to the gateway, under the rules as they are now.
func (g *Gateway) Env() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.envFor(g.policy, g.sidecar)
}

func (g *Gateway) envFor(policy egress.Policy, sidecar string) (env []string) {
	c := &g.config
	set := func(value string, names ...string) {
		for _, name := range names {
			env = append(env, name+"="+value)
		}
	}
	now := policy.For(egress.Target{})
	if now.Packages {
		env = slices.Clone(c.Packages.Env)
		if c.Packages.Npm != "" {
			set(path.Join(protocol.ShownDir, npmFile), "NPM_CONFIG_GLOBALCONFIG")
		}
	}
	if c.needsBundle() {
		set(path.Join(protocol.ShownDir, bundleFile), bundleVariables...)
	}
	if policy.Direct && !c.Capture && c.Upstream == "" && len(policy.Keys)+len(now.Hosts.HomePorts())+len(c.HomesOwn) == 0 {
		return env // nothing needs the proxy
	}
	unproxied := "localhost,127.0.0.1,::1"
	// A rule that names the node's loopback can work only if such requests come to the proxy. One that is allowed later gets a door.
	if policy.Hosts.NameLoopback() {
		unproxied = ""
	}
	if c.HasDocker {
		unproxied = strings.TrimPrefix(unproxied+","+docker.OwnAddresses, ",")
	}
	set(cmp.Or(sidecar, g.address), "http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
	set(unproxied, "no_proxy", "NO_PROXY")
	set(g.address, "FERRY_PROXY")
	set(egress.HomeHost, "HOST_GATEWAY")
	if len(now.Hosts) > 0 || now.Public || now.Packages {
		set("1", "NODE_USE_ENV_PROXY") // some versions of Node print a warning for it
	}
	return env
}
