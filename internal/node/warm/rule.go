package warm

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/protocol"
)

// A Setting has what must be the same for two runs, if anything is to flow between them. The
// repository and the secret rules must be too, which is why each store has a shelf of its own.
type Setting struct {
	// Sandbox stands for the kind of sandbox, its image and its user.
	Sandbox string
	// Withheld sums up the committed blobs that stayed home.
	Withheld string
}

// A Lineage sums up every run that has had a hand in a workspace or a seed, through however many seeds.
type Lineage struct {
	// Rights has each right that any of them had.
	Rights []protocol.Right
	// Pending are not known to be kept. Kept has the latest of the others, oldest first.
	Pending, Kept []string
	// Bar, if set, is why nothing may flow from them, whatever the heir.
	Bar Reason
}

// The limits that keep a Lineage small. One with too many rights or pending runs is barred.
const (
	maxRights  = 256
	maxPending = 16
	maxKept    = 256
)

// Join returns the lineage of what has come from both.
func (l Lineage) Join(other Lineage) Lineage {
	joined := Lineage{Rights: union(l.Rights, other.Rights), Pending: union(l.Pending, other.Pending), Kept: union(l.Kept, other.Kept)}
	joined.Kept = joined.Kept[max(0, len(joined.Kept)-maxKept):]
	switch {
	case l.Bar != Allowed:
		return Lineage{Bar: l.Bar}
	case other.Bar != Allowed:
		return Lineage{Bar: other.Bar}
	case len(joined.Rights) > maxRights, len(joined.Pending) > maxPending:
		return Lineage{Bar: Untraced}
	}
	return joined
}

// Knowing returns the lineage in the light of home's answer.
func (l Lineage) Knowing(answer protocol.Warm) Lineage {
	known := Lineage{Rights: l.Rights, Kept: slices.Clone(l.Kept), Bar: l.Bar}
	for _, run := range slices.Concat(l.Kept, l.Pending) {
		if slices.Contains(answer.Disowned, run) {
			return Lineage{Bar: Disowned}
		}
	}
	for _, run := range l.Pending {
		if slices.Contains(answer.Kept, run) {
			known.Kept = append(known.Kept, run)
		} else {
			known.Pending = append(known.Pending, run)
		}
	}
	return known
}

func union[T comparable](first, second []T) []T {
	all := slices.Clone(first)
	for _, item := range second {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// An Heir is a run that would start from a seed.
type Heir struct {
	Setting Setting
	Answer  protocol.Warm
	// Boot identifies the node's current boot.
	Boot string
}

// A Reason says why nothing may flow. Its values are stored.
type Reason int

// The reasons.
const (
	Allowed Reason = iota
	OtherSandbox
	OtherSecrets
	Rebooted
	MoreRights
	Unkept
	Disowned
	Widened
	Entered
	Untraced
)

// A Verdict is Judge's. Detail names the right or the run that the Reason is about, if there is one.
type Verdict struct {
	Reason Reason
	Detail string
}

// Judge is the rule of containment: it says whether heir may start from seed.
func Judge(seed Seed, heir Heir) Verdict {
	lineage := seed.Lineage.Knowing(heir.Answer)
	switch {
	case seed.Setting.Sandbox != heir.Setting.Sandbox:
		return Verdict{Reason: OtherSandbox}
	case seed.Setting.Withheld != heir.Setting.Withheld:
		return Verdict{Reason: OtherSecrets}
	case lineage.Bar != Allowed:
		return Verdict{Reason: lineage.Bar}
	}
	for _, right := range lineage.Rights {
		if !slices.Contains(heir.Answer.Rights, right) {
			return Verdict{MoreRights, right.Name}
		}
	}
	switch {
	case len(lineage.Pending) > 0:
		return Verdict{Unkept, lineage.Pending[0]}
	case !seed.Synced && seed.Boot != heir.Boot:
		return Verdict{Reason: Rebooted}
	}
	return Verdict{}
}

// Notice is the line for a run that the verdict leaves cold.
func (v Verdict) Notice() string {
	const start = "starting cold: what earlier runs built here "
	switch v.Reason {
	case OtherSandbox:
		return start + "is for another image or kind of sandbox"
	case OtherSecrets:
		return start + "was built with other files withheld or allowed"
	case Rebooted:
		return start + "had not reached the disk when the node restarted"
	case MoreRights:
		return start + fmt.Sprintf("comes from one with a right that this run lacks (%s)", v.Detail)
	case Unkept:
		return start + fmt.Sprintf("comes from run %s, whose result has not landed", v.Detail)
	case Disowned:
		return start + "comes from one that was undone or dropped"
	case Widened:
		return start + "comes from one that was allowed more while it ran"
	case Entered:
		return start + "comes from one that had a shell, a copy or variables put into it"
	}
	return start + "comes from more runs than ferry can vouch for; a run with --fresh starts over"
}
