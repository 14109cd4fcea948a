package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

const (
	defaultDoor = "tailscale_ip"
	maxRegistry = 16 << 20
)

// registry is the user's settings for a JSON list of hosts that another tool keeps.
// Each host lists its ways in under "access", and the key `door` chooses one of those.
type registry struct {
	path, door   string
	requireRoles []string
}

type registryHost struct {
	Name  string   `json:"name"`
	State string   `json:"state"`
	Roles []string `json:"roles"`
	// Only the chosen door is decoded; the others may have any shape.
	Access map[string]json.RawMessage `json:"access"`
}

type registryDoor struct {
	Host         string      `json:"host"`
	User         string      `json:"user"`
	Port         json.Number `json:"port"`
	IdentityFile string      `json:"identity_file"`
}

func (r registry) nodes() ([]Node, error) {
	if r.path == "" {
		return nil, nil
	}
	hosts, err := r.read()
	if err != nil {
		return nil, err
	}
	var nodes []Node
	var doorless *registryHost
	seen := map[string]bool{}
	for _, host := range hosts {
		lacks := func(role string) bool { return !slices.Contains(host.Roles, role) }
		if host.State != "reachable" || slices.ContainsFunc(r.requireRoles, lacks) {
			continue
		}
		door := r.doorOf(host)
		if door == nil {
			doorless = &host
			continue
		}
		node, err := r.node(host, door)
		if err == nil && seen[node.Name] {
			err = fault.New(fault.Usage, "two reachable hosts have this name").WithHint("rename one of them")
		}
		if err != nil {
			return nil, within(r.path+": host "+strconv.Quote(host.Name), err)
		}
		nodes = append(nodes, node)
		seen[node.Name] = true
	}
	// One host without the door is out of reach. If all are, the setting is wrong.
	if len(nodes) == 0 && doorless != nil {
		return nil, fault.New(fault.Usage, "%s: no reachable host has the door %q", r.path, cmp.Or(r.door, defaultDoor)).
			WithHint("set door in your config; host %q has %s", doorless.Name, quoteList(slices.Sorted(maps.Keys(doorless.Access))))
	}
	return nodes, nil
}

func (r registry) read() ([]registryHost, error) {
	text, err := readText(r.path, maxRegistry)
	if err != nil {
		return nil, fault.From(err, fault.Usage).WithHint("mend the file, or the registry key in your config")
	}
	var file struct {
		Hosts []registryHost `json:"hosts"`
	}
	place := r.path
	err = json.Unmarshal(text, &file)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		place += ":" + strconv.Itoa(lineAt(text, int(syntax.Offset)))
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		place += ":" + strconv.Itoa(lineAt(text, int(mismatch.Offset)))
		err = errors.New(cmp.Or(mismatch.Field, "the file") + " cannot be a JSON " + mismatch.Value)
	} else if file.Hosts == nil {
		err = errors.New(`it has no "hosts"`)
	}
	if err != nil {
		return nil, fault.New(fault.Usage, "%s: not a registry: %w", place, err).
			WithHint(`its form is {"hosts": [{"name", "state", "roles": […], ` +
				`"access": {"DOOR": {"host", "user", "port", "identity_file"}}}]}`)
	}
	return file.Hosts, nil
}

// doorOf returns the host's access entry, or nil if it lacks the one to use.
func (r registry) doorOf(host registryHost) json.RawMessage {
	maps.DeleteFunc(host.Access, func(_ string, door json.RawMessage) bool { return string(door) == "null" })
	if r.door == "" && len(host.Access) == 1 {
		for _, only := range host.Access {
			return only
		}
	}
	return host.Access[cmp.Or(r.door, defaultDoor)]
}

func (r registry) node(host registryHost, entry json.RawMessage) (Node, error) {
	node := Node{Name: host.Name, Roles: host.Roles, SSHConfig: noSSHConfig, Registry: true}
	if err := checkNodeName(host.Name); err != nil {
		return node, err
	}
	var door registryDoor
	if json.Unmarshal(entry, &door) != nil {
		return node, fault.New(fault.Usage, "its access entry cannot be read").
			WithHint(`"host", "user" and "identity_file" are text, and "port" is a number`)
	}
	address := strings.TrimSuffix(strings.TrimPrefix(door.Host, "["), "]")
	node.SSH = net.JoinHostPort(address, cmp.Or(door.Port.String(), "22"))
	if door.User != "" {
		node.SSH = door.User + "@" + node.SSH
	}
	user, _, _, err := ParseDestination(node.SSH)
	if err != nil {
		return node, err
	}
	if user != door.User {
		return node, fault.New(fault.Usage, "%q is not a host", door.Host).WithHint(`give the user in "user"`)
	}
	for _, role := range host.Roles {
		if _, err := asText(role); err != nil {
			return node, err
		}
	}
	err = setPath(&node.Identity, r.path)(door.IdentityFile)
	return node, err
}
