package kube

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
)

func TestAServiceThatMustComeFirstIsAnInitContainer(t *testing.T) {
	needs := func(name string, condition protocol.Condition) []protocol.Dependency {
		return []protocol.Dependency{{Service: name, Condition: condition}}
	}
	var got []string
	for _, s := range arrange(protocol.Services{List: []protocol.Service{
		{Name: "app", Needs: append(needs("migrate", protocol.ServiceCompleted), needs("seed", protocol.ServiceStarted)...)},
		{Name: "db", Needs: needs("store", protocol.ServiceStarted)},
		{Name: "mail", Restart: protocol.RestartAlways},
		{Name: "migrate", Needs: needs("db", protocol.ServiceHealthy)},
		{Name: "seed"},
		{Name: "store"},
	}}) {
		got = append(got, fmt.Sprint(s.Name, " ", []string{"alongside", "sidecar", "once"}[s.role], " ", s.holdsBack))
	}
	const want = "store sidecar false, db sidecar true, mail sidecar false, migrate once false, seed alongside false, app alongside false"
	if strings.Join(got, ", ") != want {
		t.Errorf("got %q", got)
	}
}

func TestWhatAPodCannotGiveAServiceIsRefusedByName(t *testing.T) {
	publishes := func(published, target uint16) []protocol.ServicePort {
		return []protocol.ServicePort{{Published: published, Target: target}}
	}
	named := []string{"b"}
	first := protocol.Service{Name: "a", Image: "a", Names: []string{"a"}, Ports: publishes(8080, 80)}
	for says, second := range map[string]protocol.Service{
		"":                       {Names: named, Image: "a", Exposed: []uint16{81}, Ports: publishes(81, 81), User: "999:999"},
		"both need port 80,":     {Names: named, Ports: publishes(8081, 80)},
		"both need port 8080":    {Names: named, Exposed: []uint16{8080}},
		"run the same program":   {Names: named, Image: "a"},
		"cannot have build":      {Names: named, Image: "built"},
		"network_mode none":      {},
		`the user "postgres"`:    {Names: named, User: "postgres"},
		"the user root":          {Names: named, User: "0:5"},
		"an empty command":       {Names: named, SetsCommand: true},
		"a cannot have its imag": {Names: named, Needs: []protocol.Dependency{{Service: "a", Condition: protocol.ServiceHealthy}}},
	} {
		second.Name = "b"
		all := protocol.PodServices{Services: protocol.Services{List: []protocol.Service{first, second}}, Built: []string{"built"}}
		err := CheckServices(&protocol.Start{Pod: protocol.Pod{Services: func() protocol.PodServices { return all }}})
		if (err == nil) != (says == "") || !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
