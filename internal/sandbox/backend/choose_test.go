//go:build linux

package backend

import (
	"errors"
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/backend/container"
	"github.com/ferry/ferry/internal/sandbox/backend/namespaces"
	"github.com/ferry/ferry/internal/sandbox/backend/none"
)

func TestWhichKindServesARequest(t *testing.T) {
	for _, c := range []struct {
		spec protocol.Sandbox
		want kind
	}{
		{protocol.Sandbox{}, namespaces.Kind{}},
		{protocol.Sandbox{Kind: protocol.Auto}, namespaces.Kind{}},
		{protocol.Sandbox{Kind: protocol.Namespaces}, namespaces.Kind{}},
		{protocol.Sandbox{Image: "debian"}, container.Kind{}},
		{protocol.Sandbox{Kind: protocol.Podman}, container.Kind{}},
		{protocol.Sandbox{Kind: protocol.NoSandbox, Image: "debian"}, container.Kind{}},
		{protocol.Sandbox{Kind: protocol.NoSandbox}, none.Kind{}},
	} {
		request := sandbox.Request{Spec: c.spec, NodeDir: t.TempDir()}
		if i := slices.IndexFunc(kinds, func(k kind) bool { return k.Serves(request) }); i < 0 || kinds[i] != c.want {
			t.Errorf("%+v goes to row %d, want %T", c.spec, i, c.want)
		}
	}
}

func TestPromise5WhatAKindCannotHonourIsRefused(t *testing.T) {
	for want, spec := range map[string]protocol.Sandbox{
		"--sandbox docker needs a container":          {Kind: protocol.Docker},
		"--entrypoint needs a container":              {Kind: protocol.NoSandbox, Entrypoint: true},
		"--cap-add needs a container":                 {CapAdd: []string{"NET_RAW"}},
		"--allow-sudo needs a container":              {AllowSudo: true},
		"--net direct needs a container":              {Kind: protocol.Namespaces, Direct: true},
		`the node has no sandbox of the kind "other"`: {Kind: "other"},
	} {
		_, err := Choose(t.Context(), spec, t.TempDir())
		if refusal, ok := errors.AsType[*fault.Error](err); !ok || refusal.Code != fault.Uncontained || refusal.Message != want {
			t.Errorf("%+v: got %v, want %q", spec, err, want)
		}
	}
}

func TestNoSandboxHasSudoAndTheNetworkAnyway(t *testing.T) {
	chosen, err := Choose(t.Context(), protocol.Sandbox{Kind: protocol.NoSandbox, AllowSudo: true, Direct: true}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer chosen.Close()
	if info := chosen.Traits().Info; !info.Advisory || !slices.Equal(info.Loosened, []string{"--sandbox none"}) {
		t.Errorf("it describes itself as %+v", info)
	}
}

func TestWhichNamesRuleOutAnImage(t *testing.T) {
	for name, want := range map[string]bool{"": false, "auto": false, "ns": true, "docker": false, "podman": false, "none": true} {
		if RulesOutImage(name) != want {
			t.Errorf("%q: got %v", name, !want)
		}
	}
}
