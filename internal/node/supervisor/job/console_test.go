//go:build linux

package job

import (
	"io"
	"os"
	"testing"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

func TestWhatHaltsAConsole(t *testing.T) {
	for _, c := range []struct {
		asked protocol.Control
		halts bool
	}{
		{protocol.Control{Stop: true}, true},
		{protocol.Control{Kill: true}, true},
		{protocol.Control{Signal: "INT"}, true},
		{protocol.Control{Signal: "HUP"}, true},
		{protocol.Control{Signal: "USR1"}, false},
		{protocol.Control{Resize: &protocol.Size{Rows: 1, Cols: 1}}, false},
		{protocol.Control{Broken: [2]bool{true, true}}, false},
	} {
		console := NewConsole(t.TempDir()+"/", Hooks{})
		console.steer(c.asked)
		if console.IsHalted() != c.halts {
			t.Errorf("%+v halts it: %v", c.asked, !c.halts)
		}
	}
}

func TestWhatIsTypedDuringASetUpGoesToTheCommand(t *testing.T) {
	stdin, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	console := NewConsole(t.TempDir()+"/", Hooks{})
	console.UseKeyboard(true)
	typeIn := func(text string) {
		console.inputMu.Lock()
		defer console.inputMu.Unlock()
		console.write([]byte(text))
	}
	typeIn("ahead ")
	console.current = &Job{input: input}
	console.OpenInput(console.current)
	typeIn("\x03")
	typeIn("")
	if got, _ := io.ReadAll(stdin); string(got) != "ahead \x03" || console.IsHalted() {
		t.Errorf("the command got %q, and the console is halted: %v", got, console.IsHalted())
	}
}

func TestTheModesThatALaterTerminalIsGiven(t *testing.T) {
	for name, c := range map[string]struct {
		writes []string
		want   string
	}{
		"plain text":               {[]string{"hello \x1b[1m"}, ""},
		"the other screen":         {[]string{"\x1b[?1049h"}, "\x1b[?1049h"},
		"a mode that was undone":   {[]string{"\x1b[?1049h", "\x1b[?1049l"}, ""},
		"a hidden cursor":          {[]string{"\x1b[?25l"}, "\x1b[?25l"},
		"several in one sequence":  {[]string{"\x1b[?1006;9;1000h"}, "\x1b[?1000h\x1b[?1006h"},
		"a sequence that is split": {[]string{"\x1b[?20", "04h"}, "\x1b[?2004h"},
		"the keypad":               {[]string{"\x1b="}, "\x1b="},
		"the keypad, undone":       {[]string{"\x1b=", "\x1b>"}, ""},
	} {
		var modes terminalModes
		for _, output := range c.writes {
			_, _ = modes.Write([]byte(output))
		}
		if got := string(modes.replay()); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARedrawUsesAWidthThatTheProgramHasNotSeen(t *testing.T) {
	for _, c := range []struct{ user, now, want uint16 }{{80, 80, 79}, {80, 79, 78}, {80, 120, 79}, {4, 3, 2}, {0, 0, 4}} {
		s := screen{size: sandbox.Size{Cols: c.user}, cols: c.now}
		if got := s.falseWidth(); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
