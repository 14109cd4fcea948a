//go:build linux

package conformance

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/ferry/ferry/internal/testbed"
)

// A behaviour is a row of sdk/behaviours.toml, which also says what a driver is.
type behaviour struct {
	Name, Does, Needs string
	Sees              observation
}

// An observation is what a driver saw. Each behaviour has fields of its own.
type observation map[string]any

// String is the observation as JSON, in which the order of keys and the types of numbers make no difference.
func (o observation) String() string {
	text, _ := json.Marshal(o) // it was read from JSON or TOML
	return string(text)
}

// behaviours returns those that hold on the world's back end.
func (w *world) behaviours() []behaviour {
	file, err := os.Open(w.inRepository("sdk/behaviours.toml"))
	w.check(err)
	defer file.Close()
	var table struct{ Behaviour []behaviour }
	w.check(toml.NewDecoder(file).DisallowUnknownFields().Decode(&table))
	return slices.DeleteFunc(table.Behaviour, func(b behaviour) bool { return b.Needs == "container" && w.engine == nil })
}

// checkBehaviours runs the table with a package's driver, which the world's user must be able to read.
func (w *world) checkBehaviours(driver ...string) {
	testbed.Program(w, "busybox")
	w.commit(`echo one >notes.txt; mkdir ../lib; echo lib >../lib/lib.txt`)
	w.sh("echo TOKEN=made-up >.env")
	w.Cleanup(func() { w.ferry("session", "down", "--all") })

	table := w.behaviours()
	args := slices.Clone(driver)
	for _, b := range table {
		args = append(args, b.Name)
	}
	ran := w.with("SITE=host.ferry.internal:" + w.site(greet)).start(args...).wait()

	type report struct {
		Name, Failure string
		Saw           observation
	}
	reports := map[string]report{}
	for line := range strings.Lines(ran.stdout) {
		var r report
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			w.Errorf("the driver printed %q: %v", line, err)
		}
		reports[r.Name] = r
	}
	for _, b := range table {
		r, found := reports[b.Name]
		switch {
		case !found:
			w.Errorf("%s: the driver said nothing", b.Name)
		case r.Failure != "":
			w.Errorf("%s: %s", b.Name, r.Failure)
		case r.Saw.String() != b.Sees.String():
			w.Errorf("%s: %s\n saw %.2000s\nwant %s", b.Name, b.Does, r.Saw, b.Sees)
		}
	}
	if ran.exits(0).stderr != "" {
		w.Errorf("the package printed:\n%.4000s", ran.stderr)
	}
	if left := w.sessions(); len(left) != 0 {
		w.Errorf("sessions are left: %v", left)
	}
}
