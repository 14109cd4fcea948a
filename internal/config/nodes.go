package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// noSSHConfig as a Node's SSHConfig means that ssh reads no config file.
const noSSHConfig = "none"

// Node says where runs can go. Package transport/kinds tells from its fields how it
// is reached. Run records store it by gob, so it only ever gains fields.
type Node struct {
	Name string
	// SSH is a destination that ParseDestination takes.
	SSH string
	// Identity and SSHConfig are absolute paths at home, or "". SSHConfig may also be "none".
	Identity, SSHConfig string
	// Dir and Path are the node's state folder and PATH, as written: their "~" is the node's.
	Dir, Path string
	Roles     []string
	// MaxRuns is zero for no limit.
	MaxRuns int
	// Registry says that the node comes from the JSON registry.
	Registry bool

	// Kubernetes makes the node a pod for each run.
	Kubernetes *Kubernetes
	// Engine makes the node a container on this machine's engine.
	Engine *Engine
	// Address is SCHEME://REST for a kind of node that has no field of its own above.
	Address string
}

// Destination returns the address by which the config names the node, or "" for
// a node of a kind that [nodes] cannot hold.
func (n Node) Destination() string { return cmp.Or(n.SSH, n.Address) }

// Identify returns a text that two nodes share only if they are the same one. A
// name is not enough: every node on this machine is "local", and the config may
// have given one name to several places in turn.
func (n Node) Identify() string {
	parts := []string{n.Name, n.Destination(), n.Dir}
	if k := n.Kubernetes; k != nil {
		parts = append(parts, k.Kubeconfig, k.Context, k.Server, k.Namespace)
	}
	if e := n.Engine; e != nil {
		parts = append(append(parts, e.Kind), e.Env...)
	}
	return strings.Join(parts, "\x00")
}

// HasNodes reports whether a node or a registry is configured. It reads nothing,
// and holds even when none of the registry's hosts is reachable.
func (c *Config) HasNodes() bool { return len(c.nodes) > 0 || c.registry.path != "" }

// Nodes returns the config's nodes and the registry's usable hosts, sorted by
// name. It reads the registry. A node of the config hides a host of the same name.
func (c *Config) Nodes() ([]Node, error) {
	hosts, err := c.registry.nodes()
	if err != nil {
		return nil, err
	}
	nodes := slices.Concat(c.nodes, hosts)
	slices.SortStableFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(nodes, func(a, b Node) bool { return a.Name == b.Name }), nil
}

func (c *Config) readNode(doc *document, name string, table map[string]any) error {
	path := []string{"nodes", name}
	node := Node{Name: name}
	if err := checkNodeName(name); err != nil {
		return doc.blame(path, err)
	}
	if err := doc.apply(path, table, node.keys(doc.path)); err != nil {
		return err
	}
	if err := node.checkAddress(); err != nil {
		return doc.blame(path, err)
	}
	c.nodes = append(c.nodes, node)
	return nil
}

// checkAddress requires one of the keys ssh and address. It moves an ssh:// address
// to SSH, and leaves any other scheme to the transport that knows it.
func (n *Node) checkAddress() error {
	scheme, rest, _ := strings.Cut(n.Address, "://")
	switch {
	case n.SSH == "" && n.Address == "":
		return fault.New(fault.Usage, "the node has no ssh key").WithHint(`add ssh = "user@host"`)
	case n.Address == "":
		return nil
	case n.SSH != "":
		return fault.New(fault.Usage, "the node has both ssh and address").WithHint("remove one of them")
	case IsClusterAddress(n.Address):
		return fault.New(fault.Usage, "a cluster cannot be a node under [nodes]").WithHint("name it under [clusters]")
	case !isName(scheme, "") || rest == "":
		return fault.New(fault.Usage, "the address has no scheme, or nothing after it").WithHint(`write it as in "ssh://user@host"`)
	case scheme == "ssh":
		n.SSH = strings.TrimSuffix(rest, "/")
		n.Address = ""
		_, _, _, err := ParseDestination(n.SSH)
		return err
	}
	return nil
}

func checkNodeName(name string) error {
	if strings.EqualFold(name, "local") || strings.EqualFold(name, "any") {
		return fault.New(fault.Usage, "the name %q has a meaning of its own for --on", name).WithHint("give the node another name")
	}
	if !isName(name, "-_.") || name[0] == '.' {
		return fault.New(fault.Usage, "%q cannot be a node's name", name).
			WithHint("use letters, digits, '-', '_' and '.', and start with a letter or digit")
	}
	return nil
}

// isName refuses whatever ssh could take for an option, or a ProxyCommand's shell for syntax.
func isName(text, punctuation string) bool {
	return text != "" && text[0] != '-' && !strings.ContainsFunc(text, func(r rune) bool { return !isWordOr(r, punctuation) })
}

// ParseDestination reads [ssh://][user@]host[:port], with an IPv6 address in
// brackets. The host comes back without them. A part left out is "" or 0.
func ParseDestination(destination string) (user, host string, port int, err error) {
	refuse := func(reason string) (string, string, int, error) {
		return "", "", 0, fault.New(fault.Usage, "%q is not an SSH destination: %s", destination, reason).
			WithHint("write [user@]host[:port], with an IPv6 address in brackets")
	}
	rest, isURL := strings.CutPrefix(destination, "ssh://")
	if isURL {
		rest = strings.TrimSuffix(rest, "/")
	}
	if strings.Contains(rest, "://") {
		return refuse("the only scheme is ssh://")
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user = rest[:at]
		rest = rest[at+1:]
		if strings.Contains(user, ":") {
			destination = "…@" + rest
			return refuse("it holds a password, and ferry logs in by key")
		}
		if !isName(user, `-_.+@\`) {
			return refuse("the user is empty, starts with '-' or holds a special character")
		}
	}
	host, portText, hasPort := strings.Cut(rest, ":")
	if inner, bracketed := strings.CutPrefix(rest, "["); bracketed {
		var closed bool
		host, rest, closed = strings.Cut(inner, "]")
		portText, hasPort = strings.CutPrefix(rest, ":")
		address, err := netip.ParseAddr(host)
		if err != nil || !address.Is6() || !isName(host, ":.%-_") || !closed || !hasPort && rest != "" {
			return refuse("the brackets hold no IPv6 address")
		}
	} else if strings.Contains(portText, ":") {
		return refuse("it has more than one ':'")
	} else if !isName(host, "-_.+") {
		return refuse("the host is empty, starts with '-' or holds a special character")
	}
	if hasPort {
		number, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || number == 0 {
			return refuse("the port is not a number from 1 to 65535")
		}
		port = int(number)
	}
	return user, host, port, nil
}

// Engine is a Docker or Podman that cannot see this machine's folders, so the
// node runs in a container of it.
type Engine struct {
	Kind string
	// Env has the variables that led to it.
	Env []string
}
