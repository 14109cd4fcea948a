package steer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// caveats says where a change that is in force does less than the user may expect. before are the run's tunnels without it.
func caveats(run *runs.Run, before protocol.Tunnels, change protocol.Amendment) (lines []string) {
	// All of these have been parsed once already.
	start, _ := egress.ParseRules(slices.Concat(run.Surroundings.Net, run.Surroundings.Hosts))
	earlier, _ := egress.ParseChanges(before.Rules)
	asked, _ := egress.ParseChanges(change.Rules)
	policy := egress.Policy{Rules: start, Changes: earlier}
	was := policy.For(egress.Target{})
	closes := false
	for i, one := range asked {
		text := change.Rules[i].Rule
		closes = closes || one.Revoked || one.None
		switch {
		case one.Revoked && !was.Overlaps(one.Rules):
			lines = append(lines, fmt.Sprintf("%s was not allowed in the first place", text))
		case !one.Revoked && one.Hosts.NameLoopback() && len(one.Hosts.LoopbackTargets()) == 0:
			lines = append(lines, fmt.Sprintf("programs inside do not ask the proxy for %s; name a port, as in localhost:8080", text))
		}
	}
	if closes && run.Sandbox.Advisory {
		lines = append(lines, "this sandbox can go around the proxy, so only programs that use the proxy are held to that")
	}
	if change.Packages != nil && !start.Packages {
		lines = append(lines, packagesCaveat(*change.Packages)...)
	}
	return lines
}

// packagesCaveat names the variables that a program which is running cannot be given.
func packagesCaveat(packages protocol.Packages) []string {
	if len(packages.Registries) == 0 {
		return []string{"no package tool here names a registry, so `packages` allows no host"}
	}
	var names []string
	for _, variable := range packages.Env {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	if packages.Npm != "" {
		names = append(names, "NPM_CONFIG_GLOBALCONFIG")
	}
	if len(names) == 0 {
		return nil
	}
	const text = "what is running already lacks %s, so its tools find only their default registries; " +
		"commands that `ferry exec` or `ferry shell` start from now on have them"
	return []string{fmt.Sprintf(text, strings.Join(names, ", "))}
}
