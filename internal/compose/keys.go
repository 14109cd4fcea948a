package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// Each key of a service is in one of these lists. Any other is a mistake, or too new to be judged.
const (
	// honouredKeys go into a protocol.Service.
	honouredKeys = `build cap_add command configs container_name cpus depends_on deploy entrypoint env_file environment expose extra_hosts
		healthcheck hostname image links mem_limit network_mode networks pids_limit ports profiles restart scale secrets shm_size tmpfs user
		volumes working_dir`
	// idleKeys change nothing that a service or the command could notice.
	idleKeys = `annotations attach init label_file labels log_driver log_opt logging mem_reservation pre_stop pull_policy pull_refresh_after
		stop_grace_period stop_signal`
	// droppedKeys are left out, and the user is told.
	droppedKeys = `blkio_config cap_drop cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpuset dns
		dns_opt dns_search domainname group_add isolation mac_address mem_swappiness memswap_limit oom_kill_disable oom_score_adj platform
		read_only stdin_open storage_opt sysctls tty ulimits umask`
	// reachingKeys ask for something of the node's.
	reachingKeys = `cgroup cgroup_parent credential_spec device_cgroup_rules devices external_links gpus ipc models net pid privileged
		provider runtime security_opt use_api_socket userns_mode uts volume_driver volumes_from`
	// hookKeys run further commands, without which the service would not be what the file says.
	hookKeys = `post_start pre_start`
)

// harmless has the values of reachingKeys that every service has anyway, as fmt prints them.
var harmless = []string{
	"<nil>", "", "false", "[]", "private", "shareable", "[no-new-privileges]", "[no-new-privileges:true]", "[no-new-privileges=true]",
}

// optionalCapabilities only tune a server, which also runs without them.
var optionalCapabilities = []string{"IPC_LOCK", "SYS_NICE", "SYS_RESOURCE"}

func errReaches(what string) error {
	return fault.New(fault.Refused, "%s is refused, since it reaches out of the run", what).
		WithHint("take it out in a second file, with the tag !reset, and name that with another --services")
}

// checkKeys refuses what a service may not have, and says what it will lack.
func (p *project) checkKeys(name string) error {
	written := section(p.written, name)
	var dropped []string
	for _, key := range slices.Sorted(maps.Keys(written)) {
		isIn := func(list string) bool { return slices.Contains(strings.Fields(list), key) }
		switch {
		case isIn(honouredKeys), isIn(idleKeys), strings.HasPrefix(key, "x-"):
		case isIn(droppedKeys):
			dropped = append(dropped, key)
		case isIn(hookKeys):
			return fault.New(fault.Refused, "ferry does not run %s", key).WithHint("make it a service of its own, with depends_on")
		case !isIn(reachingKeys):
			return fmt.Errorf("%q is no key of a service", key)
		case !slices.Contains(harmless, fmt.Sprint(written[key])):
			return errReaches(key)
		}
	}
	service := p.services[name]
	for _, capability := range service.CapAdd {
		switch capability = strings.TrimPrefix(strings.ToUpper(capability), "CAP_"); {
		case slices.Contains(optionalCapabilities, capability):
			dropped = append(dropped, "cap_add "+capability)
		case !slices.Contains(protocol.ServiceCapabilities, capability):
			return errReaches("cap_add " + capability)
		}
	}
	if deploy := service.Deploy; deploy != nil && deploy.Resources.Reservations != nil && len(deploy.Resources.Reservations.Devices) > 0 {
		return errReaches("deploy.resources.reservations.devices")
	}
	if service.GetScale() > 1 {
		dropped = append(dropped, "its further replicas")
	}
	if slices.ContainsFunc(service.Ports, func(port types.ServicePortConfig) bool { return port.Protocol != "tcp" }) {
		dropped = append(dropped, "its UDP ports")
	}
	hasAddress := func(n *types.ServiceNetworkConfig) bool { return n != nil && n.Ipv4Address+n.Ipv6Address != "" }
	if slices.ContainsFunc(slices.Collect(maps.Values(service.Networks)), hasAddress) {
		dropped = append(dropped, "its fixed address")
	}
	if slices.ContainsFunc(service.Tmpfs, func(text string) bool { return strings.Contains(text, ":") }) {
		dropped = append(dropped, "the options of its tmpfs")
	}
	if len(dropped) > 0 {
		p.Notice("the service %s runs without %s", name, strings.Join(dropped, ", "))
	}
	return nil
}
