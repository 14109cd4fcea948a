package activity

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/usage"
)

const (
	// A program counts as painting if it has written in busyBeats of the last window. Each beat lasts at least
	// beat, so a spinner has ten, and a prompt that blinks twice a second has four or five.
	beat      = 200 * time.Millisecond
	window    = 2 * time.Second
	busyBeats = 7
	// stall is how long an animation must have stopped. It is longer than window, since a busy machine drops frames.
	stall = 5 * time.Second
	// echo is how long after a key the output is taken for the reaction to it.
	echo = 500 * time.Millisecond
	// settle is how long the output must have paused before its last line counts as a prompt.
	settle = 500 * time.Millisecond
	// longestLine is how much of the end of a line is kept.
	longestLine = 200
)

// A Pty is the terminal that a Terminal follows.
type Pty interface {
	// Mode returns the terminal's present settings.
	Mode() Mode
	// StatusAsked is called when a program asks whether the terminal takes status reports. It must not block.
	StatusAsked()
}

// Mode has a pty's settings.
type Mode struct {
	// Foreground is the process group that has the terminal.
	Foreground int
	// Lines says that input is read by whole lines, and Echo that it is shown.
	Lines, Echo bool
}

// A Terminal follows what is written to a pty, and what is typed there. It is safe for concurrent use.
type Terminal struct {
	pty  Pty
	turn func() usage.Turn
	now  func() time.Time

	mu      sync.Mutex
	scanner escapeScanner
	// speaker is the process group whose words are in said. They count only while it has the terminal.
	speaker int
	said    words
	// beats has the start of each recent stretch of output.
	beats []time.Time
	// painted is the last time at which the program counted as painting.
	painted time.Time
	line    []byte
	// These are the times of the last output, line end, notification, key, and key that cancels.
	written, printed, notified, typed, cancelled time.Time
}

// words are what one program has said of itself.
type words struct {
	records     statusRecords
	title       Title
	hasSpun     bool
	restsAtCall bool
	key         Key
}

// NewTerminal follows pty. turn says where the sandbox's conversation with a model stands.
func NewTerminal(pty Pty, turn func() usage.Turn) *Terminal {
	t := &Terminal{pty: pty, turn: turn, now: time.Now, said: words{records: statusRecords{}}}
	t.scanner = escapeScanner{text: t.text, command: t.command}
	return t
}

// Write takes the pty's output. It never fails.
func (t *Terminal) Write(output []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written = t.now()
	if !t.isEcho() && (len(t.beats) == 0 || t.written.Sub(t.beats[len(t.beats)-1]) >= beat) {
		t.beats = append(t.beats[max(len(t.beats)-busyBeats+1, 0):], t.written)
	}
	if t.isPainting(t.written) {
		t.painted = t.written
	}
	t.scanner.feed(output)
	return len(output), nil
}

func (t *Terminal) isPainting(now time.Time) bool {
	return len(t.beats) == busyBeats && now.Sub(t.beats[0]) <= window
}

func (t *Terminal) isEcho() bool { return t.written.Sub(t.typed) < echo }

func (t *Terminal) text(c byte) {
	switch c {
	case bell:
		t.notify()
	case '\n':
		t.printed = t.written
		t.line = t.line[:0]
	case '\r':
		t.line = t.line[:0]
	default:
		if len(t.line) >= 2*longestLine {
			t.line = append(t.line[:0], t.line[longestLine:]...)
		}
		t.line = append(t.line, c)
	}
}

// notify ignores a bell that answers a key, as a shell's does when it has nothing to complete.
func (t *Terminal) notify() {
	if !t.isEcho() {
		t.notified = t.written
	}
}

func (t *Terminal) command(body []byte) {
	number, rest, _ := strings.Cut(string(body), ";")
	switch {
	case number == "0", number == "2":
		t.listen()
		t.setTitle(meaningOf(rest))
	case number == "7501" && strings.HasPrefix(rest, "?"):
		if rest == "?" {
			t.pty.StatusAsked()
		}
	case number == "7501":
		t.listen()
		t.said.records.take(rest)
	case isNotification(number, rest):
		t.notify()
	}
}

// isNotification knows those of iTerm2, kitty and rxvt. It is false for a progress bar and a query, which share their numbers.
func isNotification(number, rest string) bool {
	switch number {
	case "9":
		first, _, _ := strings.Cut(rest, ";")
		return strings.Trim(first, "0123456789") != ""
	case "99":
		return !strings.Contains(rest, "p=?")
	}
	return number == "777" && strings.HasPrefix(rest, "notify;")
}

// listen forgets the words of an earlier program.
func (t *Terminal) listen() {
	if foreground := t.pty.Mode().Foreground; foreground != t.speaker {
		t.speaker = foreground
		t.said = words{records: statusRecords{}}
	}
}

// setTitle looks at the conversation only as the title comes to rest, since
// later requests are on the side, or are those of another agent in the sandbox.
func (t *Terminal) setTitle(title Title) {
	said := &t.said
	if title != said.title {
		turn := t.turn()
		said.restsAtCall = said.title == SpinningTitle && turn.Step == usage.CalledTool
		said.key = NoKey
		if t.cancelled.After(turn.Since) {
			said.key = CancelKey
		}
	}
	said.title = title
	said.hasSpun = said.hasSpun || title == SpinningTitle
}

// terminalReplies finds what a terminal sends by itself: answers to queries, and news of the focus and the mouse.
var terminalReplies = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[([?<>][0-9;$]*[a-zA-Z]|[0-9;]*[RntIO])|[\]P_][^\x07\x1b]*(\x07|\x1b\\))`)
})

// Typed takes the pty's input.
func (t *Terminal) Typed(input []byte) {
	if bytes.IndexByte(input, escape) >= 0 {
		input = terminalReplies().ReplaceAll(input, nil)
	}
	if len(input) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.typed = t.now()
	key := keyOf(input)
	if key == CancelKey {
		t.cancelled = t.typed
	}
	t.said.key = max(t.said.key, key)
}

// keyOf also knows Escape, Ctrl-C and Enter as kitty's and xterm's extended keyboards spell them.
func keyOf(input []byte) Key {
	switch {
	case slices.Contains([]string{"\x1b", "\x03", "\x1b[27u", "\x1b[27;1u", "\x1b[99;5u", "\x1b[27;5;99~"}, string(input)):
		return CancelKey
	case bytes.HasSuffix(input, []byte("\r")), string(input) == "\x1b[13u", len(input) == 1 && input[0] >= '1' && input[0] <= '9':
		return ConfirmKey
	}
	return NoKey
}

// Signs returns what the terminal shows now.
func (t *Terminal) Signs() Signs {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	mode := t.pty.Mode()
	lastStep := t.turn().Since
	signs := Signs{
		HasTerminal: true,
		Notified:    t.notified.After(t.typed) && t.notified.After(lastStep) && t.printed.Sub(t.notified) < settle,
		Busy:        t.isPainting(now) || mode.Lines && now.Sub(t.printed) < window && t.printed.Sub(t.typed) >= echo,
		Stalled:     !t.painted.IsZero() && now.Sub(t.painted) > stall && now.Sub(lastStep) > window && t.typed.Before(lastStep),
		ReadsKeys:   !mode.Lines,
	}
	if mode.Lines && now.Sub(t.written) >= settle {
		signs.Line = kindOfLine(t.line, mode.Echo)
	}
	if mode.Foreground == t.speaker {
		signs.Reported = t.said.records.activity()
		signs.Title = t.said.title
		signs.HasSpun = t.said.hasSpun
		signs.RestsAtCall = t.said.restsAtCall
		signs.Key = t.said.key
	}
	return signs
}

func kindOfLine(line []byte, isEchoing bool) Line {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return EmptyLine
	}
	last := line[len(line)-1]
	asks := bytes.IndexByte(line, '?') >= 0 && strings.IndexByte("?:])", last) >= 0
	if asks || last == ':' && !isEchoing {
		return QuestionLine
	}
	return BegunLine
}
