package kinds

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/transport"
	"github.com/ferry/ferry/internal/transport/local"
)

func TestEachNodeHasOneKindAndItsTraits(t *testing.T) {
	ends := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	home := transport.Traits{IsHome: true, OnThisMachine: true, HasHostFolders: true, AdHoc: true}
	for name, c := range map[string]struct {
		node config.Node
		want transport.Traits
	}{
		"home":                 {config.Node{Name: "local"}, home},
		"home in a record":     {config.Node{Name: "local", Path: "/bin"}, home},
		"a configured machine": {config.Node{Name: "big", SSH: "big.test"}, transport.Traits{HasHostFolders: true}},
		"a machine by address": {config.Node{Name: "ssh://big.test", SSH: "big.test"}, transport.Traits{HasHostFolders: true, AdHoc: true}},
		"a volume": {
			config.Node{Name: "local", Path: "/", Engine: &config.Engine{Kind: "docker"}},
			transport.Traits{OnThisMachine: true, Label: "docker's volume"},
		},
		"a pod": {
			config.Node{Name: "gpu", Kubernetes: &config.Kubernetes{Image: "golang", Ends: ends}},
			transport.Traits{PerRun: true, Deadline: ends, Sandbox: "pod", Image: "golang"},
		},
	} {
		owners := 0
		for _, kind := range table {
			if kind.Owns(c.node) {
				owners++
			}
		}
		if diff := cmp.Diff(c.want, Traits(c.node)); diff != "" || owners != 1 {
			t.Errorf("%s has %d kinds, and these traits (-want +got):\n%s", name, owners, diff)
		}
	}
}

func TestANodeOfNoKnownKindIsRefused(t *testing.T) {
	for _, node := range []config.Node{{}, {Name: "big"}, {Name: "big", Address: "later://big"}} {
		way := new(Dialer).For(node)
		start := new(protocol.Start)
		_, _, err := way.Dial(t.Context(), protocol.Request{Start: start}, nil)
		if err == nil || way.Accepts(start) == nil || way.Traits() != (transport.Traits{}) {
			t.Errorf("%+v: got %v, and the traits %+v", node, err, way.Traits())
		}
	}
}

// A later kind may bring a field of its own, and be forgotten in the table.
func TestNoOtherFieldLeavesANodeAtHome(t *testing.T) {
	for field := range reflect.TypeFor[config.Node]().Fields() {
		node := local.Node
		switch value := reflect.ValueOf(&node).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.String:
			value.SetString("set")
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		default:
			continue
		}
		if IsHome(node) != (field.Name == "Path") {
			t.Errorf("with %s set, IsHome is %v", field.Name, IsHome(node))
		}
	}
}

func TestWhichNodesCleanUpVisits(t *testing.T) {
	configured := config.Node{Name: "big", SSH: "big.test"}
	removed := config.Node{Name: "old", SSH: "old.test"}
	byAddress := config.Node{Name: "ssh://new.test", SSH: "new.test"}
	// The name of this cluster has since gone to the configured machine.
	cluster := config.Node{Name: "big", Kubernetes: new(config.Kubernetes)}
	d := &Dialer{Env: transport.Env{StateDir: t.TempDir()}}
	for _, dir := range []string{"node", "pods/0123456789ab"} {
		if err := os.MkdirAll(filepath.Join(d.StateDir, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := state.Save(filepath.Join(d.StateDir, "pods/0123456789ab/node"), &cluster, state.Disposable); err != nil {
		t.Fatal(err)
	}

	got := d.ToCollect(t.Context(), []config.Node{configured}, []config.Node{local.Node, removed, configured, byAddress, cluster})
	if diff := cmp.Diff([]config.Node{configured, local.Node, byAddress, cluster}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
