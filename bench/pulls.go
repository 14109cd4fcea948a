//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/runs"
)

func init() {
	register(suite{name: "pulls", title: "A one-line pull after a 20 MB commit and 300 rounds, on `local`", rank: 36, measure: pulls})
}

// A puller is a session with a state folder and a checkout of its own.
type puller struct {
	*lab
	resume func()
	home   *runs.Home
	tree   string
	// received and stored are the bytes of the last pull.
	received, stored int64
}

func (l *lab) newPuller(script string) *puller {
	p := &puller{lab: l, resume: l.forget(), tree: l.path(l.newName("tree"))}
	p.home = &runs.Home{Dir: strings.TrimPrefix(l.env[len(l.env)-1], "FERRY_HOME=")}
	l.run(l.dir, "cp", "-a", l.generated(100), p.tree)
	p.session("up")
	l.cleanup(func() { p.session("down") })
	p.session("exec", "--", "sh", "-ec", script)
	p.session("pull")
	return p
}

func (p *puller) session(verb string, args ...string) (string, time.Duration) {
	p.resume()
	return p.run(p.tree, append([]string{p.ferry, "session", verb, "bench"}, args...)...)
}

// round adds a line inside, commits it if asked, and returns how long its pull takes.
func (p *puller) round(commit bool) time.Duration {
	line := fmt.Sprint(time.Now().UnixNano())
	script := "echo " + line + " >line"
	if commit {
		script += "; git add line; git commit -qm line"
	}
	p.session("exec", "--", "sh", "-ec", script)
	printed, took := p.session("pull", "--json")
	var pull ferry.Result
	must(json.NewDecoder(strings.NewReader(printed[strings.Index(printed, "{"):])).Decode(&pull))
	p.received = pull.BytesReceived
	back, _ := os.ReadFile(filepath.Join(p.tree, "line"))
	check(string(back) == line+"\n", "a pull has not landed its line")
	return took
}

// weighedRound is a round that also notes what it stores.
func (p *puller) weighedRound(commit bool) {
	before := p.home.Usage()
	p.round(commit)
	p.stored = p.home.Usage() - before
}

// pulls compares an old session with a young one in turn, since the machine may not be as fast as it was 300 rounds before.
func pulls(l *lab) {
	const bulky = "head -c 20000000 /dev/urandom >bulky; git add bulky; git commit -qm bulky"
	old, young := l.newPuller(bulky), l.newPuller(bulky)
	young.weighedRound(false)
	before := old.home.Usage()
	for round := range 300 {
		old.round(round%10 == 0)
	}
	grown := old.home.Usage() - before
	old.weighedRound(false)
	bytesRow := func(measure string, late, first int64) {
		r := float64(late) / float64(first)
		l.row(measure, grouped(int(late))+" B", grouped(int(first))+" B in the first", fmt.Sprintf("%.2f×", r), "at most 1.2×", r <= 1.2)
	}
	bytesRow("received", old.received, young.received)
	bytesRow("stored", old.stored, young.stored)
	l.row("stored by all 300 rounds", size(grown), "", "", "", true)
	l.run(l.dir, "sync")
	times := medians(l.rounds, func() time.Duration { return old.round(false) }, func() time.Duration { return young.round(false) })
	l.versus("time", times[0], times[1], "in the first rounds", 1.2)
}
