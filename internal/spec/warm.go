package spec

import (
	"fmt"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// Exposure lists all that the run can see or reach beyond its checkout, and so could leave in a cache. What it builds flows
// only to runs whose list has all of it. Beside the Rights it has variables and the content of files, as salted digests.
func (s *Spec) Exposure() (rights []protocol.Right) {
	add := func(name, secret string) {
		rights = append(rights, protocol.Right{Name: name, Digest: state.Key(s.Call.Home.ID, secret)})
	}
	for _, right := range s.Rights() {
		switch kind, _, _ := strings.Cut(right, " "); {
		case right == "no-lend": // which takes away
		case strings.HasPrefix(right, "net through "):
			add("an upstream proxy", right) // its address may hold a password
		case kind == "tools":
			add("a table of tools", right)
		default:
			add(right, "")
		}
	}
	add("its --history", fmt.Sprint(s.Kept.History))
	if !s.Tools.NoLend {
		add("lent caches", "")
	}
	if s.Tools.Setup != "" {
		add("a set-up", "") // which reaches the package registries
	}
	if s.Network.Advisory {
		add("--net-advisory", "")
	}
	for _, variable := range Environment(s.Env) {
		name, _, _ := strings.Cut(variable, "=")
		add("its value of "+name, variable)
	}
	for _, glob := range s.Kept.Include {
		add("--include "+glob, "")
	}
	for _, file := range s.Layout.Files {
		add(fmt.Sprint("its content of ", file.Dest), string(file.Content))
	}
	for _, standIn := range s.Tools.StandIns {
		add(fmt.Sprint("its content of ", standIn.Path), string(standIn.Content))
	}
	return rights
}
