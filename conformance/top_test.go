//go:build linux

package conformance

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// openTop starts `ferry top` in a terminal of 80 by 24.
func (w *world) openTop() pane {
	testbed.Program(w, "tmux")
	p := pane{w, w.home + "/tmux"}
	p.tmux("new-session", "-d", "-x", "80", "-y", "24", `ferry top; echo "top left with $?"; exec sh`)
	w.Cleanup(func() { p.tmux("kill-server") })
	return p
}

// matches waits until the screen matches pattern, in which ^ and $ are the ends of a row.
func (p pane) matches(pattern string) {
	p.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if screen := p.tmux("capture-pane", "-p"); wanted.MatchString(screen) {
			return
		} else if time.Now().After(deadline) {
			p.Fatalf("the screen does not match %q:\n%s", pattern, screen)
		}
	}
}

func (p pane) press(keys ...string) { p.tmux(append([]string{"send-keys"}, keys...)...) }

// choose selects a run in top.
func (p pane) choose(name string) {
	p.Helper()
	p.eventually(name+" is selected", func() bool {
		screen := p.tmux("capture-pane", "-p")
		if strings.Contains(screen, "── "+name+" · ") {
			return true
		}
		selected, wanted := strings.Index(screen, "\n›"), regexp.MustCompile(`\n[ ›][ !]`+name+` `).FindStringIndex(screen)
		if selected < 0 || wanted == nil || selected == wanted[0] {
			return false
		}
		key := "Down"
		if wanted[0] < selected {
			key = "Up"
		}
		title := regexp.MustCompile(`── \S+ · `)
		p.press(key)
		p.eventually("the selection has moved", func() bool {
			return title.FindString(p.tmux("capture-pane", "-p")) != title.FindString(screen)
		})
		return false
	})
}

// agree presses a key, and says yes to the question that it raises.
func (p pane) agree(key, question string) {
	p.Helper()
	p.press(key)
	p.shows(question)
	p.press("y")
}

func (p pane) quitTop() {
	p.Helper()
	p.press("q")
	p.shows("top left with 0")
}

func TestTopLooksIntoARunAndLandsItOnlyWhenAsked(t *testing.T) {
	w := locally(t)
	w.commit("echo old >file")
	w.ferry("top").exits(2).says("needs a terminal", "ferry ls")
	// If the title's sequence got through, tmux would obey it.
	const script = `printf '\033]2;taken\007new\n' | tee file; while read -r word; do echo "heard $word"; done`
	id := strings.TrimSpace(w.run(script, "-d", "-t", "--name", "job").exits(0).stdout)
	p := w.openTop()
	p.matches(`^›.job +\w+ +1 (.*\n)+new$`)
	p.press("d")
	p.shows("-old\n+\\x1b]2;taken\\anew")
	p.press("d")
	if title := p.tmux("display-message", "-p", "#{pane_title}"); strings.Contains(title, "taken") {
		t.Errorf("the run has set the terminal's title to %q", title)
	}

	p.press("Enter")
	p.shows("goes back to top")
	p.enter("hello")
	p.shows("heard hello")
	p.press("C-]", "d")
	p.matches(`^ferry top(.*\n)+heard hello$`)
	p.press("s")
	p.matches(`gets a shell(.*\n)+.*[$#]$`)
	p.enter("echo made >other; exit")
	p.matches(`^›.job +\w+ +2 `)

	p.tmux("resize-window", "-x", "30", "-y", "8")
	p.matches(`^›.job.*\n(.*\n)*.*q quit$`)
	p.tmux("resize-window", "-x", "80", "-y", "24")
	p.shows("COMMAND")
	p.agree("x", "Stop job ("+id+")?")
	p.shows("Stopped job, with 2 changes.")
	p.matches(`^› job +held`)
	w.lacks("other")
	p.agree("p", "Apply job ("+id+")?")
	p.shows("job landed 2 changes.")
	w.has("other", "made\n")
	p.matches(`^› job +landed`)
	p.agree("X", "Drop job ("+id+")?")
	p.shows("No run is live")
	p.quitTop()
}

func TestADeadNodeDoesNotFreezeTop(t *testing.T) {
	w := fleetWorld(t)
	far := w.newNode("far")
	w.run("echo from afar; exec sleep 600", "-d", "--on", "far", "--name", "away").exits(0)
	w.run("echo from here; exec sleep 600", "-d", "--on", "local", "--name", "near").exits(0)
	p := w.openTop()
	p.choose("away")
	p.matches(`^from afar$`)

	far.SetMode(sshbed.Silent)
	p.matches(`^› away +no answer`)
	p.choose("near")
	p.matches(`^from here$`)
	p.agree("x", "Stop near")
	p.shows("Stopped near")
	p.choose("away")
	p.shows("`ferry doctor` checks the node")

	far.SetMode(sshbed.Pass)
	far.Cut()
	p.matches(`^› away +\w+ +0 (.*\n)+from afar$`)
	if state := w.record("away").State; state != ferry.Running {
		t.Errorf("the run on the node that was dead is %s", state)
	}
	far.SetMode(sshbed.Silent)
	p.matches(`^› away +no answer`)
	p.quitTop()
	far.SetMode(sshbed.Pass)
	far.Cut()
	w.ferry("stop", "away").exits(0)
}
