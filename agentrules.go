package ferry

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/reach"
)

// checkPolicies refuses a run that could take the agent out of the reach of an administrator's policy.
func (t *trip) checkPolicies() error {
	elsewhere := slices.ContainsFunc(t.placer.Nodes(), func(node config.Node) bool { return !reach.IsLocal(node) })
	seesSystem := !elsewhere && (t.borrows() || t.sandbox.Kind == protocol.NoSandbox)
	for _, file := range t.agent.policies {
		if seesSystem && strings.HasPrefix(file, "/etc/") {
			continue
		}
		name := t.agent.profile.Name
		return fault.New(fault.Credential, "%q binds %s on this machine, and would not in this sandbox; nothing was sent", file, name).
			WithHint("use the built-in sandbox with --on local; "+
				"if the node or image has that policy too, set managed = [] under [agents.%s] in your config", name)
	}
	return nil
}

// agentPlaces says where the trees and mounts lie inside. Without a sandbox, only the node knows the folder that holds them.
func (t *trip) agentPlaces(contained bool) (places []agent.Place) {
	for _, place := range t.describePlaces() {
		name, inWorkspace := strings.CutPrefix(place.Inside, protocol.WorkspaceDir+"/")
		folder := protocol.WorkspaceDir
		if !contained {
			folder = "/**"
		}
		if inWorkspace {
			places = append(places, agent.Place{Home: place.Path, Inside: path.Join(folder, ignore.Literal(name))})
		}
	}
	return places
}

// sends reports whether the file at an absolute path is in one of the snapshots.
func (t *trip) sends(file string) bool {
	for _, snapshot := range t.snapshots {
		if name, err := filepath.Rel(snapshot.Root, file); err == nil && snapshot.Manifest.Find(name).Exists() {
			return true
		}
	}
	return false
}
