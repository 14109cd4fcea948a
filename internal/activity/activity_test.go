package activity

import (
	"testing"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/usage"
)

const (
	working = protocol.Working
	waiting = protocol.Waiting
	idle    = protocol.Idle
	unknown = protocol.Activity("")
)

func TestDecide(t *testing.T) {
	var none usage.Turn
	asked := usage.Turn{Step: usage.Asked, InFlight: 1}
	called := usage.Turn{Step: usage.CalledTool}
	answered := usage.Turn{Step: usage.Answered}
	for _, test := range []struct {
		name  string
		signs Signs
		turn  usage.Turn
		want  protocol.Activity
	}{
		{"a report of waiting beats a busy screen", Signs{Reported: waiting, Busy: true, Title: SpinningTitle}, asked, waiting},
		{"a report of rest beats a request", Signs{Reported: idle}, asked, idle},
		{"a spinner, in a silent tool", Signs{Title: SpinningTitle, HasSpun: true}, called, working},
		{"a title that asks", Signs{Title: AskingTitle}, none, waiting},
		{"claude before its first prompt", Signs{Title: RestingTitle}, none, idle},
		{"claude at a question", Signs{Title: RestingTitle, HasSpun: true, RestsAtCall: true}, called, waiting},
		{"claude at a question, beside a subagent", Signs{Title: RestingTitle, HasSpun: true, RestsAtCall: true}, asked, waiting},
		{"claude after Escape", Signs{Title: RestingTitle, HasSpun: true, RestsAtCall: true, Key: CancelKey}, called, idle},
		{"claude at rest after Enter", Signs{Title: RestingTitle, HasSpun: true, RestsAtCall: true, Key: ConfirmKey}, called, unknown},
		{"claude at rest, beside another's tool call", Signs{Title: RestingTitle, HasSpun: true}, called, idle},
		{"a title that never spins", Signs{Title: RestingTitle, ReadsKeys: true}, asked, working},

		{"a request in flight", Signs{ReadsKeys: true}, asked, working},
		{"a tool, with an animation", Signs{ReadsKeys: true, Busy: true}, called, working},
		{"a tool call, and the animation has stopped", Signs{ReadsKeys: true, Stalled: true}, called, waiting},
		{"a tool call, and a bell", Signs{ReadsKeys: true, Notified: true}, called, waiting},
		{"a tool call, on a screen that never moves", Signs{ReadsKeys: true}, called, unknown},
		{"a silent tool, with no prompt", Signs{}, called, working},
		{"a silent tool, after some words", Signs{Line: BegunLine}, called, unknown},
		{"the end of a turn, at a prompt", Signs{ReadsKeys: true, Stalled: true}, answered, idle},
		{"the end of a turn, with a bell", Signs{ReadsKeys: true, Notified: true}, answered, idle},
		{"the end of a turn, in a script that goes on", Signs{}, answered, unknown},

		{"a command that prints", Signs{Busy: true}, none, working},
		{"a command that asks", Signs{Line: QuestionLine, Busy: true}, none, waiting},
		{"a silent command", Signs{}, none, unknown},
		{"an editor that paints", Signs{ReadsKeys: true, Busy: true}, none, unknown},
	} {
		test.signs.HasTerminal = true
		if got := Decide(test.signs, test.turn).Activity; got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
	if got := Decide(Signs{}, answered).Activity; got != working {
		t.Errorf("a command on pipes: got %q", got)
	}
}

func TestCombine(t *testing.T) {
	for _, test := range []struct {
		name     string
		verdicts []Verdict
		want     protocol.Activity
	}{
		{"no command", nil, idle},
		{"one agent waits", []Verdict{{working, true}, {waiting, true}, {idle, true}}, waiting},
		{"one agent works", []Verdict{{idle, true}, {working, true}}, working},
		{"a server and a shell beside an idle agent", []Verdict{{working, false}, {unknown, false}, {idle, true}}, idle},
		{"a shell beside a build", []Verdict{{unknown, false}, {working, false}}, working},
		{"only a shell", []Verdict{{unknown, false}}, unknown},
	} {
		if got := Combine(test.verdicts); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

// A scene is a pty, a conversation and a clock.
type scene struct {
	*testing.T
	terminal *Terminal
	mode     Mode
	turn     usage.Turn
	now      time.Time
	queries  int
}

func newScene(t *testing.T, mode Mode) *scene {
	s := &scene{T: t, mode: mode, now: time.Unix(1, 0)}
	s.terminal = NewTerminal(s, func() usage.Turn { return s.turn })
	s.terminal.now = func() time.Time { return s.now }
	return s
}

func (s *scene) Mode() Mode   { return s.mode }
func (s *scene) StatusAsked() { s.queries++ }

func (s *scene) pass(time time.Duration) { s.now = s.now.Add(time) }

// show writes byte by byte, since a sequence may be split anywhere.
func (s *scene) show(output string) {
	s.pass(time.Millisecond)
	for i := range len(output) {
		_, _ = s.terminal.Write([]byte{output[i]})
	}
}

// repeat shows output for a minute.
func (s *scene) repeat(output string, every time.Duration) {
	for range time.Minute / every {
		s.pass(every)
		s.show(output)
	}
}

func (s *scene) press(keys string) {
	s.pass(time.Millisecond)
	s.terminal.Typed([]byte(keys))
}

func (s *scene) model(step usage.Step) {
	s.pass(time.Millisecond)
	s.turn = usage.Turn{Step: step, Since: s.now}
}

func (s *scene) is(want protocol.Activity) {
	s.Helper()
	if signs := s.terminal.Signs(); Decide(signs, s.turn).Activity != want {
		s.Errorf("got %q, want %q, from %+v", Decide(signs, s.turn).Activity, want, signs)
	}
}

// What claude writes, and how often.
const (
	spins, rests           = "\x1b]0;◐ Claude Code\a", "\x1b]0;✳ Claude Code\a"
	paints                 = "\x1b[H\r\x1b[8B\x1b[38;5;248m●\x1b[39m\x1b[40;1H"
	spinEvery, blinksEvery = 120 * time.Millisecond, 600 * time.Millisecond
)

func TestTitles(t *testing.T) {
	s := newScene(t, Mode{})
	s.show(rests)
	s.is(idle)
	s.show(spins)
	s.model(usage.CalledTool)
	s.show(rests)
	s.repeat(paints, blinksEvery)
	s.press("\x1b[B")
	s.press("\x1b[O\x1b[<35;10;5M\x1b]11;rgb:0/0/0\x1b\\")
	s.is(waiting)
	s.press("\r")
	s.show(spins)
	s.pass(time.Hour)
	s.is(working)
	s.show(rests) // the same answer's second call
	s.is(waiting)
	s.press("\x1b")
	s.is(idle)

	s.show(spins)
	s.model(usage.CalledTool)
	s.press("\x1b[27u") // during the tool
	s.show(rests)
	s.is(idle)

	s.show(spins)
	s.model(usage.Answered)
	s.show(rests)
	s.model(usage.CalledTool)
	s.show(rests)
	s.is(idle)
	s.show("\x1b]0;[ . ] Action Required | repo\a")
	s.is(waiting)
}

func TestStatusReports(t *testing.T) {
	s := newScene(t, Mode{Foreground: 7})
	s.show("\x1b]7501;?\a")
	if s.queries != 1 {
		t.Errorf("%d queries were seen", s.queries)
	}
	for _, step := range []struct {
		report string
		want   protocol.Activity
	}{
		{"state=working:app=codex", working}, {"kind=permission:state=blocked", waiting}, {"state=novel", waiting}, {"state=done", idle},
		{"state=blocked:id=a/b", waiting}, {"state=working:id=ab", waiting}, {"state=clear:id=a", working}, {"state=clear", unknown},
		{"state=working", working},
	} {
		s.show("\x1b]7501;" + step.report + "\x1b\\")
		s.is(step.want)
	}
	s.mode.Foreground = 3 // the agent was killed, and its shell is back
	s.is(unknown)
}

func TestAnAgentThatSaysNothingOfItself(t *testing.T) {
	s := newScene(t, Mode{})
	s.model(usage.CalledTool)
	s.pass(time.Minute)
	s.is(unknown)
	s.show("\x1b]9;4;3\a\x1b]0;a title ends in a bell\a")
	s.is(unknown)
	s.show("\x1b]9;I need you\a")
	s.is(waiting)
	s.press("y")
	s.repeat(paints, spinEvery)
	s.is(working)
	s.model(usage.CalledTool)
	s.repeat(paints, spinEvery)
	s.pass(3 * time.Second) // the machine is busy
	s.is(unknown)
	s.repeat(paints, blinksEvery)
	s.is(waiting)
	s.model(usage.Answered)
	s.repeat(paints, blinksEvery)
	s.is(idle)
}

func TestAPlainCommand(t *testing.T) {
	s := newScene(t, Mode{Lines: true, Echo: true})
	s.show("warning\a\r\n")
	s.repeat("compiling\r\n", time.Second)
	s.is(working)
	s.show("test one: ")
	s.pass(time.Minute)
	s.is(unknown)
	s.show("\r\n\x1b[1mContinue?\x1b[0m [Y/n] ")
	s.pass(time.Second)
	s.is(waiting)
	s.press("\t\r")
	s.show("\a\r\n")
	s.is(unknown)
	s.mode.Echo = false
	s.show("Password: ")
	s.pass(time.Second)
	s.is(waiting)
}
