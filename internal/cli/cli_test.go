package cli

import "testing"

func TestJSONEscapesWhatATerminalWouldObey(t *testing.T) {
	const given, want = "é\x1b\x7f\u009b\u202e\U000e0001<", `"é\u001b\u007f\u009b\u202e\udb40\udc01<"`
	if got := string(encodeJSON([]string{given})); got != "[\n  "+want+"\n]\n" {
		t.Errorf("got %q", got)
	}
}

func TestAPagerThatCannotStartIsAnError(t *testing.T) {
	for command, starts := range map[string]bool{"exit 0": true, "exit 2": true, "no-such-pager 2>/dev/null": false} {
		t.Setenv("FERRY_PAGER", command)
		out := newPager()
		_, err := out.Write(make([]byte, 1<<20))
		if err := out.close(err); (err == nil) != starts {
			t.Errorf("%s: got %v", command, err)
		}
	}
}
