package warm

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
)

type (
	rights = []protocol.Right
	ids    = []string
)

var (
	host   = protocol.Right{Name: "net example.com"}
	tokenA = protocol.Right{Name: "its value of TOKEN", Digest: "a"}
	tokenB = protocol.Right{Name: "its value of TOKEN", Digest: "b"}
)

func TestPromise5WhatMayFlow(t *testing.T) {
	had := func(list ...protocol.Right) Lineage { return Lineage{Rights: list} }
	one := Lineage{Pending: ids{"1"}}
	for _, c := range []struct {
		name   string
		seed   Seed
		answer protocol.Warm
		want   Verdict
	}{
		{name: "the same rights", seed: Seed{Lineage: had(host)}, answer: protocol.Warm{Rights: rights{host}}},
		{name: "an heir with more rights", seed: Seed{Lineage: had(host)}, answer: protocol.Warm{Rights: rights{tokenA, host}}},
		{name: "an heir with fewer", seed: Seed{Lineage: had(host)}, want: Verdict{MoreRights, host.Name}},
		{
			name: "another value of a variable", seed: Seed{Lineage: had(tokenA)}, answer: protocol.Warm{Rights: rights{tokenB}},
			want: Verdict{MoreRights, tokenA.Name},
		},
		{
			name: "a right of an earlier run in the workspace", seed: Seed{Lineage: had(tokenA).Join(had(host))},
			answer: protocol.Warm{Rights: rights{host}}, want: Verdict{MoreRights, tokenA.Name},
		},
		{name: "a kept result", seed: Seed{Lineage: one}, answer: protocol.Warm{Kept: ids{"1"}}},
		{name: "a result that home does not vouch for", seed: Seed{Lineage: one}, want: Verdict{Unkept, "1"}},
		{
			name: "a kept run after an unkept one", seed: Seed{Lineage: one.Join(Lineage{Pending: ids{"2"}})},
			answer: protocol.Warm{Kept: ids{"2"}}, want: Verdict{Unkept, "1"},
		},
		{name: "a result that was kept long ago", seed: Seed{Lineage: Lineage{Kept: ids{"1"}}}},
		{
			name: "one that has been undone since", seed: Seed{Lineage: Lineage{Kept: ids{"1"}}}, answer: protocol.Warm{Disowned: ids{"1"}},
			want: Verdict{Reason: Disowned},
		},
		{
			name: "one that is both kept and disowned", seed: Seed{Lineage: one}, answer: protocol.Warm{Kept: ids{"1"}, Disowned: ids{"1"}},
			want: Verdict{Reason: Disowned},
		},
		{name: "a host allowed live", seed: Seed{Lineage: had().Join(Lineage{Bar: Widened})}, want: Verdict{Reason: Widened}},
		{name: "a clean run after a shell", seed: Seed{Lineage: Lineage{Bar: Entered}.Join(had())}, want: Verdict{Reason: Entered}},
		{name: "another image", seed: Seed{Setting: Setting{Sandbox: "other"}}, want: Verdict{Reason: OtherSandbox}},
		{name: "other secrets in the history", seed: Seed{Setting: Setting{Withheld: "other"}}, want: Verdict{Reason: OtherSecrets}},
		{name: "another boot", seed: Seed{Boot: "other"}, want: Verdict{Reason: Rebooted}},
		{name: "another boot, synced", seed: Seed{Boot: "other", Synced: true}},
	} {
		if got := Judge(c.seed, Heir{Answer: c.answer}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestALineageThatOutgrowsItsLimitsForgetsNothingThatForbids(t *testing.T) {
	var pending, wide Lineage
	for i := range maxRights + 1 {
		pending = pending.Join(Lineage{Pending: ids{fmt.Sprint(i)}})
		wide = wide.Join(Lineage{Rights: rights{{Name: fmt.Sprint(i)}}})
	}
	if pending.Bar != Untraced || wide.Bar != Untraced {
		t.Errorf("got %+v and %+v", pending, wide)
	}
}

func idsOf(seeds []Seed) (list ids) {
	for _, seed := range seeds {
		list = append(list, seed.ID)
	}
	return list
}

func TestTheNewestSeedOfTheSameTreesIsChosen(t *testing.T) {
	seeds := []Seed{
		{ID: "unkept", Trees: ids{"a"}, Lineage: Lineage{Pending: ids{"1"}}},
		{ID: "worktree", Trees: ids{"b"}},
		{ID: "new", Trees: ids{"a"}},
		{ID: "old", Trees: ids{"a"}},
	}
	if allowed, _ := Choose(seeds, Heir{}, ids{"a"}); !slices.Equal(idsOf(allowed), ids{"new", "old", "worktree"}) {
		t.Errorf("chose %q", idsOf(allowed))
	}
	if allowed, refusal := Choose(seeds[:1], Heir{}, ids{"a"}); len(allowed) > 0 || refusal.Reason != Unkept {
		t.Errorf("chose %q, and said %+v", idsOf(allowed), refusal)
	}
}

func TestSeedsStayForAnUndoAndForOtherRights(t *testing.T) {
	seeds := []Seed{
		{ID: "4", Lineage: Lineage{Pending: ids{"4"}, Kept: ids{"1", "2", "3"}}},
		{ID: "3", Lineage: Lineage{Pending: ids{"3"}}},
		{ID: "2", Lineage: Lineage{Pending: ids{"2"}}},
		{ID: "held", Lineage: Lineage{Pending: ids{"held"}}},
		{ID: "1", Lineage: Lineage{Pending: ids{"1"}}},
		{ID: "other rights", Lineage: Lineage{Rights: rights{host}}},
	}
	if got := idsOf(worthKeeping(seeds)); !slices.Equal(got, ids{"4", "3", "2", "other rights"}) {
		t.Errorf("kept %q", got)
	}
}
