package compose

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/settings"
)

// service translates one of the services that start.
func (p *project) service(name string, starting []string) (s protocol.Service, err error) {
	if !isHostName(name) {
		return s, errors.New("its name cannot be that of a host")
	}
	if err := p.checkKeys(name); err != nil {
		return s, err
	}
	from := p.services[name]
	if from.Image, err = p.image(name); err != nil {
		return s, err
	}
	s = protocol.Service{
		Name: name, Image: from.Image, Hostname: cmp.Or(from.Hostname, name), User: from.User, Dir: from.WorkingDir,
		Entrypoint: from.Entrypoint, SetsEntrypoint: from.Entrypoint != nil, Command: from.Command, SetsCommand: from.Command != nil,
		Health: healthCheck(from.HealthCheck), Restart: restart(from),
	}
	setLimits(&s, from)
	if s.Env, err = p.environment(from); err != nil {
		return s, err
	}
	if s.Mounts, err = p.mounts(name); err != nil {
		return s, err
	}
	if s.Needs, err = dependencies(from, starting); err != nil {
		return s, err
	}
	return s, cmp.Or(settings.CheckImage(s.Image), p.setNetwork(&s, from))
}

// isHostName is false for a name that means something else in a sandbox.
func isHostName(name string) bool {
	target, err := egress.ParseTarget(name, 1)
	_, noAddress := netip.ParseAddr(name)
	return err == nil && noAddress != nil && target.Host == strings.ToLower(name) && !egress.IsLoopback(target.Host) &&
		target.Host != "ferry" && !strings.HasSuffix(target.Host, ".ferry.internal")
}

// namesOf lists the names by which a service is reached.
func (p *project) namesOf(name string) []string {
	from := p.services[name]
	names := []string{name, from.ContainerName, from.Hostname}
	for _, network := range from.Networks {
		if network != nil {
			names = append(names, network.Aliases...)
		}
	}
	for _, other := range p.services {
		for _, link := range other.Links {
			if linked, alias, _ := strings.Cut(link, ":"); linked == name {
				names = append(names, alias)
			}
		}
	}
	for i := range names {
		names[i] = strings.ToLower(names[i])
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(names, func(each string) bool { return !isHostName(each) }))))
}

// hostGateway, in the place of an address in extra_hosts, stands for the developer's machine.
const hostGateway = "host-gateway"

func gatewayNames(from types.ServiceConfig) (names []string) {
	for name, addresses := range from.ExtraHosts {
		if slices.Contains(addresses, hostGateway) && isHostName(name) {
			names = append(names, strings.ToLower(name))
		}
	}
	return names
}

func (p *project) setNetwork(s *protocol.Service, from types.ServiceConfig) (err error) {
	// A devcontainer is often put in the network of its database, or the other way round.
	s.SharesLoopback = p.Own != "" && (from.NetworkMode == "service:"+p.Own || p.services[p.Own].NetworkMode == "service:"+s.Name)
	switch mode := from.NetworkMode; {
	case mode == "none":
		return nil
	case mode != "" && mode != "bridge" && mode != "default" && !s.SharesLoopback:
		return errReaches("network_mode " + mode)
	}
	s.Names = p.namesOf(s.Name)
	for _, name := range slices.Sorted(maps.Keys(from.ExtraHosts)) {
		for _, address := range from.ExtraHosts[name] {
			if address != hostGateway {
				s.Hosts = append(s.Hosts, name+":"+address)
			}
		}
	}
	for _, text := range from.Expose {
		if port, err := strconv.ParseUint(strings.TrimSuffix(text, "/tcp"), 10, 16); err == nil {
			s.Exposed = append(s.Exposed, uint16(port))
		}
	}
	s.Ports, err = ports(from.Ports)
	return err
}

// ports takes the first of a range to choose from, and passes over a port that the engine would pick at random.
func ports(written []types.ServicePortConfig) (ports []protocol.ServicePort, err error) {
	for _, port := range written {
		first, _, _ := strings.Cut(port.Published, "-")
		published, err := strconv.ParseUint(cmp.Or(first, "0"), 10, 16)
		if err != nil || port.Target == 0 || port.Target > math.MaxUint16 {
			return nil, fmt.Errorf("%s:%d is no pair of ports", port.Published, port.Target)
		}
		pair := protocol.ServicePort{Published: uint16(published), Target: uint16(port.Target)}
		if port.Protocol == "tcp" && published != 0 && !slices.Contains(ports, pair) {
			ports = append(ports, pair)
		}
	}
	return ports, nil
}

func (p *project) environment(from types.ServiceConfig) ([]string, error) {
	env := types.Mapping{}
	for _, file := range from.EnvFiles {
		if !bool(file.Required) && !p.files.travels(file.Path) {
			p.Notice("a service starts without the optional %s, which does not travel", p.files.name(file.Path))
		} else if err := p.readEnvFile(file, p.variables, env); err != nil {
			return nil, err
		}
	}
	for name, value := range from.Environment {
		if value != nil {
			env[name] = *value
		} else if passed, isSet := p.lookUp(p.variables)(name); isSet {
			env[name] = passed
		} else {
			p.unset[name] = true
		}
	}
	return env.Values(), nil
}

// dependsOn adds to a service's key of that name the services that it links to.
func dependsOn(from types.ServiceConfig) types.DependsOnConfig {
	all := types.DependsOnConfig{}
	for _, link := range from.Links {
		linked, _, _ := strings.Cut(link, ":")
		all[linked] = types.ServiceDependency{Condition: types.ServiceConditionStarted, Required: true}
	}
	maps.Copy(all, from.DependsOn)
	return all
}

func dependencies(from types.ServiceConfig, starting []string) (needs []protocol.Dependency, err error) {
	all := dependsOn(from)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		how := all[name]
		condition := protocol.Condition(how.Condition)
		if !slices.Contains([]protocol.Condition{protocol.ServiceStarted, protocol.ServiceHealthy, protocol.ServiceCompleted}, condition) {
			return nil, fmt.Errorf("%q is no condition of depends_on", condition)
		}
		if slices.Contains(starting, name) {
			needs = append(needs, protocol.Dependency{Service: name, Condition: condition, Optional: !how.Required})
		}
	}
	return needs, nil
}

func healthCheck(from *types.HealthCheckConfig) protocol.HealthCheck {
	switch {
	case from == nil:
		return protocol.HealthCheck{}
	case from.Disable:
		return protocol.HealthCheck{Test: []string{"NONE"}}
	}
	return protocol.HealthCheck{
		Test: from.Test, Retries: int(min(orZero(from.Retries), math.MaxInt16)),
		Interval: time.Duration(orZero(from.Interval)), Timeout: time.Duration(orZero(from.Timeout)),
		StartPeriod: time.Duration(orZero(from.StartPeriod)),
	}
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}

func restart(from types.ServiceConfig) protocol.Restart {
	policy := from.Restart
	if deployed := orZero(from.Deploy).RestartPolicy; deployed != nil {
		policy = deployed.Condition
	}
	switch name, _, _ := strings.Cut(policy, ":"); name {
	case "any", types.RestartPolicyAlways, types.RestartPolicyUnlessStopped:
		return protocol.RestartAlways
	case types.RestartPolicyOnFailure:
		return protocol.RestartOnFailure
	}
	return protocol.RestartNever
}

func setLimits(s *protocol.Service, from types.ServiceConfig) {
	deployed := orZero(orZero(from.Deploy).Resources.Limits)
	s.Memory = max(0, int64(cmp.Or(from.MemLimit, deployed.MemoryBytes)))
	s.CPUs = max(0, float64(cmp.Or(from.CPUS, deployed.NanoCPUs.Value())))
	s.Pids = max(0, int(cmp.Or(from.PidsLimit, deployed.Pids)))
	s.SharedMemory = max(0, int64(from.ShmSize))
}
