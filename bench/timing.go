//go:build linux

package main

import (
	"slices"
	"time"
)

// medians runs the contestants in turn, so that a slow spell of the machine affects them all, and returns their
// median times. The first round is a warm-up. A contestant that has used five seconds stops early, after at least
// three rounds.
func medians(rounds int, contestants ...func() time.Duration) []time.Duration {
	for _, contestant := range contestants {
		contestant()
	}
	return race(min(3, rounds), rounds, 5*time.Second, contestants...)
}

// race gives each contestant from least to most turns, as its allowance of time
// permits, and returns the medians.
func race(least, most int, allowance time.Duration, contestants ...func() time.Duration) []time.Duration {
	times, used := make([][]time.Duration, len(contestants)), make([]time.Duration, len(contestants))
	for round := range most {
		for i, contestant := range contestants {
			if round < least || used[i] < allowance {
				took := contestant()
				times[i] = append(times[i], took)
				used[i] += took
			}
		}
	}
	middle := make([]time.Duration, len(times))
	for i := range times {
		middle[i] = median(times[i])
	}
	return middle
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }
