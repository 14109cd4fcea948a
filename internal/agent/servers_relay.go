package agent

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// firstRelayPort is the port in the sandbox of the first server that runs at home.
const firstRelayPort = 19130

// homeFields are the settings of a stdio server that count only where it runs.
var homeFields = []string{"env", "environment", "env_vars", "cwd"}

var notInHost = lazyPattern(`[^a-z0-9]+`)

// relayed returns the server that --mcp means by name. The user's own comes before a project's.
func (k *Kit) relayed(name string) (found server, err error) {
	err = notSent(fault.Usage, "--mcp: %s has no MCP server %q here", k.profile.Name, name).
		WithHint("give its name as `%s mcp list` shows it", k.profile.Name)
	for _, s := range k.servers() {
		switch {
		case s.name != name || k.isOff(s) || err == nil && s.doc.inProject() && !found.doc.inProject():
		case k.isApproved(s):
			found = s
			err = nil
		case err != nil:
			err = notSent(fault.Refused, "--mcp: the server %q is from %s, and %s has no record that you approve it",
				name, s.doc.shown(), k.profile.Name).WithHint("approve it in %s, or copy it to your own settings", k.profile.Name)
		}
	}
	return found, err
}

// isRelayed reports whether s is a stdio server that is to run at home. If so, it puts the relay in its place.
func (k *Kit) isRelayed(s server) bool {
	at := slices.Index(k.home.Travel.Relayed, s.name)
	if at < 0 || len(s.command()) == 0 || k.isOff(s) || k.refusals[s.name] != nil {
		return false
	}
	port := uint16(firstRelayPort + at)
	isRewritten := k.rewrite(s, func(entry table) {
		omit(entry, homeFields)
		server{doc: s.doc, entry: entry}.setCommand([]string{protocol.Program, protocol.RelayVerb, fmt.Sprint(port)})
	})
	if !isRewritten {
		k.refusals[s.name] = notSent(fault.Usage, "--mcp: %s defines the server %q, and ferry does not change it", s.doc.shown(), s.name).
			WithHint("put the server in your own settings, under another name")
		return false
	}
	target := fmt.Sprintf("mcp-%.40s-server.ferry.internal:%d", notInHost().ReplaceAllString(strings.ToLower(s.name), "-"), port)
	k.addRelay(protocol.Relay{
		Name: s.name, Forward: protocol.Forward{Port: port, Target: target},
		Profile: k.profile.Name, Root: k.home.Root, WorkDir: k.home.WorkDir, Command: k.home.Travel.Command,
	})
	return true
}

// relayPort opens the port of a server on this machine's loopback.
func (k *Kit) relayPort(s server, g *gateway) {
	_, text, _ := net.SplitHostPort(g.server())
	port, _ := strconv.ParseUint(text, 10, 16) // no server listens on another
	k.addRelay(protocol.Relay{Name: s.name, Forward: protocol.Forward{Port: uint16(port), Target: g.server()}})
}

func (k *Kit) addRelay(relay protocol.Relay) {
	if !slices.ContainsFunc(k.relays, func(known protocol.Relay) bool { return known.Name == relay.Name }) {
		k.relays = append(k.relays, relay)
	}
}

// checkRelayed notes which of the names in Travel.Relayed cannot be relayed. It must come before the servers are adapted.
func (k *Kit) checkRelayed() {
	for _, name := range k.home.Travel.Relayed {
		if _, err := k.relayed(name); err != nil {
			k.refusals[name] = err
		}
	}
}

// Relays lists the servers that run at home. It fails if one of required cannot. The other names in Travel.Relayed
// are from the user's config, and may be meant for another agent or project.
func (k *Kit) Relays(required []string) ([]protocol.Relay, error) {
	for _, name := range required {
		if err := k.refusals[name]; err != nil {
			return nil, err
		}
	}
	return k.relays, nil
}

// ServerCommand returns the command of a relayed server, as the agent would start it at home. It reads the agent's settings anew,
// because they may hold secrets, which a run's record must not.
func (h *Home) ServerCommand(p *Profile, relay protocol.Relay) (*exec.Cmd, error) {
	cmd, _, err := h.serverCommand(p, relay)
	return cmd, err
}

// serverCommand also returns the file that describes the server, or "" if a flag does.
func (h *Home) serverCommand(p *Profile, relay protocol.Relay) (_ *exec.Cmd, describedIn string, _ error) {
	home := *h
	home.Root = relay.Root
	home.WorkDir = relay.WorkDir
	home.Travel = Travel{Command: relay.Command}
	k := home.survey(p)
	s, err := k.relayed(relay.Name)
	if err != nil || len(s.command()) == 0 {
		return nil, "", fmt.Errorf("the settings of %s no longer have it", p.Name)
	}
	command := s.command()
	for i, word := range command {
		command[i] = k.expand(s, word)
	}
	// A landing may have left anything in the checkout, which tools such as npx and python would pick up from their working folder.
	// So the settings alone decide whether the server starts there, and no file does.
	dir := h.Dir
	if relay.WorkDir != "" && (s.doc.inProject() || namesRelativeScript(command)) {
		dir = relay.WorkDir
	} else if relay.WorkDir != "" {
		for i, word := range command {
			if explicitlyRelative().MatchString(word) {
				command[i] = filepath.Join(relay.WorkDir, word)
			}
		}
	}
	cmd := exec.Command(command[0], command[1:]...)
	from := referrer{dir: cmp.Or(k.pluginOf(s), relay.WorkDir)}
	cmd.Dir = cmp.Or(k.fullPath(from, k.expand(s, asText(s.entry["cwd"]))), dir)
	cmd.Env = os.Environ()
	for name, value := range s.env() {
		cmd.Env = append(cmd.Env, name+"="+k.expand(s, asText(value)))
	}
	return cmd, s.doc.full, nil
}

var explicitlyRelative = lazyPattern(`^\.\.?(/|$)`)

// namesRelativeScript reports whether a command runs a program or script that it finds from its working folder.
func namesRelativeScript(command []string) bool {
	if slices.Contains(fetchers, filepath.Base(command[0])) {
		return false // the name of a package may end as a script's does
	}
	isScript := func(word string) bool {
		return !filepath.IsAbs(word) && slices.Contains(scriptEndings, filepath.Ext(word))
	}
	return strings.Contains(command[0], "/") && !filepath.IsAbs(command[0]) || slices.ContainsFunc(command[1:], isScript)
}
