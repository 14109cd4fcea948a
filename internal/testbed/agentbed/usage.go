package agentbed

import "maps"

// Tokens are figures in ferry's terms: In leaves out what was read from a cache, which is Cached.
type Tokens struct{ In, Out, Cached int64 }

// Usage returns, by model, the sums of what the answers so far have reported.
func (a *API) Usage() map[string]Tokens {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.usage)
}

// spend returns the figures for the next answer. They grow as those of a conversation do,
// so a sum is wrong if it misses an answer or has one twice. In and Out of one answer are always over 1,000 together.
func (a *API) spend(model string) Tokens {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.answers++
	used := Tokens{In: 1200 + 37*a.answers, Out: 80 + 11*a.answers, Cached: 9000 + 512*a.answers}
	sum := a.usage[model]
	a.usage[model] = Tokens{In: sum.In + used.In, Out: sum.Out + used.Out, Cached: sum.Cached + used.Cached}
	return used
}
