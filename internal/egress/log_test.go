package egress

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/ferry/ferry/internal/protocol"
)

func TestWithoutCaptureTheLogHasNoContent(t *testing.T) {
	r := allowing(newRig(t))
	r.web(hello)
	r.do(request(http.MethodPost, "http://a.test/path?private", strings.NewReader("private"), "X-Note: private"))
	text, entries := r.logged()
	r.want(fmt.Sprintln(entries[0].Method, entries[0].URL, entries[0].Status, entries[0].Sent, entries[0].Received),
		"POST http://a.test/path 200 7 17\n")
	if strings.Contains(text, "private") {
		t.Errorf("the log has content: %s", text)
	}
}

func TestCapture(t *testing.T) {
	r := allowing(newRig(t, capturing))
	r.web(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/socket" {
			webSocket(func(*http.Request) string { return "welcome" })(w, request)
			return
		}
		_, _ = io.Copy(io.Discard, request.Body)
		w.Header().Set("X-Reply", "yes")
		_, _ = w.Write(bytes.Repeat([]byte("x"), MaxBody+5))
	})
	packed := must(zstd.NewWriter(nil)).EncodeAll([]byte("the question"), nil)
	got := r.do(request(http.MethodPost, "https://a.test/ask?q=1", bytes.NewReader(packed),
		"Content-Encoding: zstd", "Authorization: Bearer mine", "X-Api-Key: mine"))
	r.want(fmt.Sprint(len(got)), fmt.Sprint(len("200 ")+MaxBody+5))
	r.talk("https://a.test/socket")

	// Many clients tunnel plain HTTP too.
	conn, _ := r.connect("a.test:80")
	must(io.WriteString(conn, "GET /tunnelled HTTP/1.0\r\nHost: a.test\r\n\r\n"))
	must(io.Copy(io.Discard, conn))

	entries := r.requests()
	ask := entries[0]
	r.want(fmt.Sprintln(ask.URL, string(ask.Request.Body), ask.Request.Header["Authorization"], ask.Request.Header["X-Api-Key"]),
		"https://a.test/ask?q=1 the question [Bearer [masked]] [[masked]]\n")
	r.want(fmt.Sprintln(ask.Reply.Header["X-Reply"], len(ask.Reply.Body), ask.Reply.Cut, ask.Received),
		fmt.Sprintln([]string{"yes"}, MaxBody, true, MaxBody+5))
	var frames []string
	for _, frame := range entries[1].Frames {
		frames = append(frames, fmt.Sprint(frame.Sent, " ", string(frame.Data)))
	}
	r.want(strings.Join(frames, ", "), "false welcome, true ping, false ping")
	r.want(entries[2].URL, "http://a.test/tunnelled")
}

func TestALogShowsWhatIsStillOpenAndSurvivesATornLine(t *testing.T) {
	r := allowing(newRig(t))
	r.raw(7, echo)
	r.connect("a.test:7")
	entries := must(ReadLog(strings.NewReader(string(must(os.ReadFile(r.Config.Log.Path))) + `{"id":2,"met`)))
	r.want(fmt.Sprintln(len(entries), entries[0].Host, entries[0].Duration), "1 a.test 0s\n")
}

func TestAFullLogCountsWhatItLeavesOut(t *testing.T) {
	r := allowing(newRig(t, capturing))
	r.web(hello)
	fill := func(size int) {
		r.Config.Log.mu.Lock()
		defer r.Config.Log.mu.Unlock()
		r.Config.Log.size = size
	}
	fill(captureBudget)
	r.want(r.get("http://a.test/"), "200 hello from a.test")
	r.allow("a.test") // waits for the entry to end
	fill(logBudget)
	for i := range protocol.MaxBlocked + 1 {
		r.get(fmt.Sprintf("http://b%d.test/", i))
	}
	entries, report := r.requests(), r.Config.Log.Report()
	r.want(fmt.Sprintln(len(entries), entries[0].Status, entries[0].Request), "1 200 <nil>\n")
	r.want(fmt.Sprintln(report.Uncaptured > 0, report.Unlogged, len(report.Blocked)),
		fmt.Sprintln(true, protocol.MaxBlocked+1, protocol.MaxBlocked))
}

func FuzzFrameParser(f *testing.F) {
	f.Add([]byte(maskedPing + "\x82\x7e\x00\x01x\x89\x00\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, bytewise := &frameParser{log: &socketLog{}}, &frameParser{log: &socketLog{}}
		whole.feed(stream)
		for i := range stream {
			bytewise.feed(stream[i : i+1])
		}
		if !bytewise.log.cut && len(whole.log.frames) != len(bytewise.log.frames) {
			t.Errorf("%d messages when read whole, and %d byte by byte", len(whole.log.frames), len(bytewise.log.frames))
		}
	})
}
