package protocol

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

func TestANodesFaultNeverPassesForSuccess(t *testing.T) {
	for sent, want := range map[fault.Code]fault.Code{
		0: fault.Transfer, 1: fault.Transfer, 256: fault.Transfer, fault.Held: fault.Transfer,
		fault.NoNode: fault.NoNode, fault.Refused: fault.Refused,
	} {
		if got := CheckFault(&fault.Error{Code: sent}).Code; got != want {
			t.Errorf("code %d becomes %d, want %d", sent, got, want)
		}
	}
	long := strings.Repeat("x", 1<<20)
	if got := CheckFault(&fault.Error{Message: long, Hint: long}); len(got.Message) != 2000 || len(got.Hint) != 2000 {
		t.Errorf("it keeps %d and %d bytes", len(got.Message), len(got.Hint))
	}
}

func TestAttachmentNames(t *testing.T) {
	for name, want := range map[string]bool{
		TrafficLog: true, KeptArchive: true, ConversationAttachment: true, strings.Repeat("a", 32): true,
		"": false, "..": false, "a/b": false, "Upper": false, "a1": false, "a\x00b": false, strings.Repeat("a", 33): false,
	} {
		if IsAttachment(name) != want {
			t.Errorf("IsAttachment(%q) is not %v", name, want)
		}
	}
}

func TestWhereAPathLiesInAPodsVolume(t *testing.T) {
	for path, want := range map[string][2]string{
		"/workspace/a/b":      {PodWorkspace, "a/b"},
		"~/.config":           {PodHome, ".config"},
		"/home/ferry/.config": {PodHome, ".config"},
		"/tmp/a":              {PodScratch, "a"},
		"/workspace":          {},
		"/workspaces/a":       {},
		"/etc/a":              {},
	} {
		if folder, name, ok := InPodVolume(path); [2]string{folder, name} != want || ok != (want[0] != "") {
			t.Errorf("%s: got %q, %q, %v", path, folder, name, ok)
		}
	}
}

func TestWhatLoosensASandbox(t *testing.T) {
	for _, c := range []struct {
		sandbox Sandbox
		want    []string
	}{
		{Sandbox{Kind: Docker, Memory: 1, Entrypoint: true}, nil},
		{Sandbox{Kind: NoSandbox, AllowSudo: true}, []string{"--sandbox none"}},
		{
			Sandbox{CapAdd: []string{"NET_RAW"}, AllowSudo: true, Direct: true},
			[]string{"--cap-add NET_RAW", "--allow-sudo", "--net direct"},
		},
	} {
		if got := c.sandbox.Loosened(); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

// The numbers are those of linux/capability.h.
func TestCapabilityNumbers(t *testing.T) {
	for name, want := range map[string]uintptr{
		"CHOWN": 0, "NET_RAW": 13, "SYS_PTRACE": 19, "SYS_ADMIN": 21, "AUDIT_WRITE": 29, "PERFMON": 38, "CHECKPOINT_RESTORE": 40,
	} {
		if got := (Sandbox{CapAdd: []string{name, "UNKNOWN"}}).CapabilityNumbers(); !slices.Equal(got, []uintptr{want}) {
			t.Errorf("%s is %v, want %d", name, got, want)
		}
	}
}

func TestCPUQuota(t *testing.T) {
	for cpus, want := range map[float64]int{0: 0, 0.29: 29_000, 1: 100_000, 2.5: 250_000} {
		if got := (Sandbox{CPUs: cpus}).CPUQuota(); got != want {
			t.Errorf("%v processors get %d, want %d", cpus, got, want)
		}
	}
}

func TestIndexPathsKeepGitsOrderAndCanBeReversed(t *testing.T) {
	last := ""
	for _, c := range []struct {
		path  string
		flags object.IndexFlags
	}{{"a", 0}, {"b", 1}, {"b", 2}, {"b", 3}, {"b.txt", object.SkipWorktree}, {"b/c", 0}} {
		e := tree.Entry{Path: IndexPath(c.path, c.flags), Version: tree.Version{Flags: uint8(c.flags)}}
		if got := PathInIndex(&e); got != c.path || e.Path <= last {
			t.Errorf("%+v is %q, which follows %q and reads as %q", c, e.Path, last, got)
		}
		last = e.Path
	}
}

func TestParseReceipt(t *testing.T) {
	a, b := object.SHA1.Sum(object.Blob, []byte("a")), object.SHA1.Sum(object.Blob, []byte("b"))
	lines := func(lines ...string) string { return strings.Join(lines, "\n") + "\n" }
	for receipt, want := range map[string]Extent{
		"":                                {},
		lines(a.String(), b.String()):     {Tips: []object.ID{a, b}},
		lines(a.String(), "", b.String()): {Tips: []object.ID{a}, Boundary: []object.ID{b}},
		lines(a.String(), "", "for home"): {Tips: []object.ID{a}},
	} {
		if got := ParseReceipt([]byte(receipt)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, want %v", receipt, got, want)
		}
	}
}

func TestADeltaIsKeptOnlyIfItLeadsToItsKey(t *testing.T) {
	file := func(path string) tree.Entry {
		return tree.Entry{Path: path, Version: tree.Version{Mode: object.File, ID: object.SHA1.Sum(object.Blob, nil)}}
	}
	add := func(path string) []byte { return tree.Patch{file(path)}.Append(nil) }
	one, two := tree.Manifest{file("a")}.Key(), tree.Manifest{file("a"), file("b")}.Key()
	manifests, err := tree.OpenManifestStore(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name  string
		delta Delta
		kept  bool
	}{
		{"a base that is not there", Delta{Base: one, Key: two, Patch: add("b")}, false},
		{"a whole list", Delta{Key: one, Patch: add("a")}, true},
		{"a key alone", Delta{Base: one, Key: one}, true},
		{"a patch that leads elsewhere", Delta{Base: one, Key: two, Patch: add("c")}, false},
		{"a patch that is cut short", Delta{Base: one, Key: two, Patch: add("b")[:5]}, false},
		{"a patch", Delta{Base: one, Key: two, Patch: add("b")}, true},
	} {
		files, err := c.delta.Resolve(manifests)
		if err == nil {
			err = c.delta.Keep(manifests, files)
		}
		if (err == nil) != c.kept || manifests.Has(c.delta.Key) != c.kept {
			t.Errorf("%s: got %v, and it is kept: %v", c.name, err, manifests.Has(c.delta.Key))
		}
	}
}

// Each end takes its channels in this order, so an earlier build's end depends on it.
func TestTheOrderOfChannels(t *testing.T) {
	var made []*wire.Channel
	c, err := NewChannels(func() (*wire.Channel, error) {
		made = append(made, new(wire.Channel))
		return made[len(made)-1], nil
	})
	if err != nil || !slices.Equal(made, []*wire.Channel{c.Control, c.Bulk, c.Stdin, c.Output[0], c.Output[1]}) {
		t.Errorf("the channels are in another order (%v)", err)
	}
	if _, err := NewChannels(func() (*wire.Channel, error) { return nil, wire.ErrLost }); !errors.Is(err, wire.ErrLost) {
		t.Errorf("a lost session gives %v", err)
	}
}
