package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A widening is a setting by which a project lets more out, or more in.
type widening struct{ key, value string }

type widenings []widening

// note takes a key of [run], and its value as TOML.
func (w *widenings) note(key, value string) { *w = append(*w, widening{"run." + key, value}) }

// text notes a setting that the project has changed.
func (w *widenings) text(key, user, merged string) {
	if merged != user {
		w.note(key, quote(merged))
	}
}

// list notes the entries that the project has added.
func (w *widenings) list(key string, user, merged []string) {
	if added := merged[len(user):]; len(added) > 0 {
		w.note(key, quoteList(added))
	}
}

// keepOn returns the safe value of a switch that is the safer when on.
func (w *widenings) keepOn(key string, user, merged *bool) *bool {
	if user != nil && *user && merged != nil && !*merged {
		w.note(key, "false")
		return user
	}
	return merged
}

// lowered lets a project set a limit, but not raise or lift the user's. Zero
// stands for byDefault, and if that is zero too, for no limit.
func lowered[T int | int64 | float64 | time.Duration](w *widenings, key string, user, merged, byDefault T) T {
	before := cmp.Or(user, byDefault)
	after := cmp.Or(merged, byDefault)
	if before == 0 || after != 0 && after <= before {
		return merged
	}
	if duration, ok := any(merged).(time.Duration); ok {
		w.note(key, quote(duration.String()))
	} else {
		w.note(key, fmt.Sprint(merged))
	}
	return user
}

// leastAutoHistory is the number of commits that "auto" sends at the least.
const leastAutoHistory = 100

// lessHistory lets a project choose an amount of history only if that can never be more than the user's.
func (w *widenings) lessHistory(user, merged string) string {
	before, _ := ParseHistory(user) // both were checked as they were read
	after, _ := ParseHistory(merged)
	if before == HistoryAuto && after > 0 {
		before = leastAutoHistory
	}
	if after == before || after == HistoryNone || before == HistoryFull || 0 < after && after <= before {
		return merged
	}
	w.note("history", quote(merged))
	return user
}

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and what that was.
// It starts from the user's, so that a key not named here has no effect untrusted.
func narrowed(user, merged Run) (safe Run, w widenings) {
	safe = user
	w.text("on", user.On, merged.On)
	safe.History = w.lessHistory(user.History, merged.History)
	safe.MaxSize = lowered(&w, "max_size", user.MaxSize, merged.MaxSize, DefaultMaxSize)
	safe.Timeout = lowered(&w, "timeout", user.Timeout, merged.Timeout, 0)
	w.list("include", user.Include, merged.Include)
	var negated []string
	safe.Withhold = slices.Clone(user.Withhold)
	for _, glob := range merged.Withhold[len(user.Withhold):] {
		if strings.HasPrefix(glob, "!") {
			negated = append(negated, glob)
		} else {
			safe.Withhold = append(safe.Withhold, glob)
		}
	}
	w.list("withhold", nil, negated)
	w.list("allow", user.Allow, merged.Allow)
	w.list("env", user.Env, merged.Env)
	safe.Hold = w.keepOn("hold", user.Hold, merged.Hold)
	safe.Strict = w.keepOn("strict", user.Strict, merged.Strict)
	safe.Fresh = w.keepOn("fresh", user.Fresh, merged.Fresh)
	safe.Idle = lowered(&w, "idle", user.Idle, merged.Idle, DefaultIdle)
	safe.Layout = user.Layout.narrowed(merged.Layout, &w)
	safe.Sandbox = user.Sandbox.narrowed(merged.Sandbox, &w)
	safe.Network = user.Network.narrowed(merged.Network, &w)
	safe.Agent = user.Agent.narrowed(merged.Agent, &w)
	safe.Tools = user.Tools.narrowed(merged.Tools, &w)
	return safe, w
}
