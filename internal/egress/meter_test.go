package egress

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/klauspost/compress/zstd"

	"github.com/ferry/ferry/internal/usage"
)

const tenTokens = `{"type":"response.completed","response":{"usage":{"input_tokens":7,"output_tokens":3}}}`

func limitedTo(tokens int64) func(*Config) {
	return func(config *Config) { config.Metering = Metering{Meter: usage.NewMeter(tokens), OpensModels: true} }
}

func (r *rig) ask(host string) string {
	return r.do(request(http.MethodPost, "https://"+host+"/v1/responses", strings.NewReader(`{"model":"m"}`)))
}

func (r *rig) wantUsage(want string) {
	r.Helper()
	r.want(fmt.Sprint(r.Meter.Usage()), want)
}

func answerTen(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, tenTokens) }

func TestACompressedStreamIsCountedAsItPassesUnchanged(t *testing.T) {
	r := newRig(t, limitedTo(1000))
	r.allow("public")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(io.WriteString(packer, "data: "+tenTokens+"\n\n"))
	_ = packer.Flush()
	firstPart := packed.Len()
	_ = packer.Close()
	goOn := make(chan struct{})
	r.web(func(w http.ResponseWriter, request *http.Request) {
		must(io.ReadAll(request.Body))
		w.Header().Set("Content-Encoding", "gzip")
		must(w.Write(packed.Bytes()[:firstPart]))
		_ = http.NewResponseController(w).Flush()
		<-goOn
		must(w.Write(packed.Bytes()[firstPart:]))
	})
	asked := must(zstd.NewWriter(nil)).EncodeAll([]byte(`{"model":"packed"}`), nil)
	reply := must(r.transport().RoundTrip(
		request(http.MethodPost, "https://api.openai.com/v1/responses", bytes.NewReader(asked), "Content-Encoding: zstd")))
	defer reply.Body.Close()
	got := make([]byte, firstPart)
	must(io.ReadFull(reply.Body, got))
	r.wantUsage("&{[{packed 7 3 0}] false}")
	close(goOn)
	r.want(string(got)+string(must(io.ReadAll(reply.Body))), packed.String())
	r.Close()
	r.wantUsage("&{[{packed 7 3 0}] false}")
}

func TestNoRequestGoesToAModelAfterTheLimit(t *testing.T) {
	r := newRig(t, limitedTo(20))
	r.allow("public")
	var served atomic.Int32
	r.web(func(w http.ResponseWriter, request *http.Request) {
		served.Add(1)
		answerTen(w, request)
	})
	r.want(r.ask("api.openai.com"), "200 "+tenTokens)
	r.want(r.ask("api.openai.com"), "200 "+tenTokens)
	r.wantIn(r.ask("api.openai.com"), "403", "--max-tokens")
	r.want(fmt.Sprint(served.Load()), "2")
}

func TestATunnelToAModelIsNeverTakenForNoUse(t *testing.T) {
	r := newRig(t)
	r.allow("public")
	r.web(answerTen)
	r.ask("other.test")
	r.wantUsage("<nil>")
	r.do(request(http.MethodPost, "http://plain.test/v1/responses", strings.NewReader(`{"model":"m"}`)))
	r.wantUsage("&{[{m 7 3 0}] false}")
	r.ask("api.openai.com")
	r.wantUsage("&{[{m 7 3 0}] true}")
}

func TestAWebSocketThatOffersCompressionIsCountedAndCutOff(t *testing.T) {
	r := newRig(t, limitedTo(20))
	r.allow("public")
	var served atomic.Int32
	r.web(func(w http.ResponseWriter, request *http.Request) {
		conn := must(websocket.Accept(w, request, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover}))
		defer func() { _ = conn.CloseNow() }()
		for {
			if _, _, err := conn.Read(request.Context()); err != nil {
				return
			}
			served.Add(1)
			_ = conn.Write(request.Context(), websocket.MessageText, []byte(tenTokens+strings.Repeat(" ", 1000)))
		}
	})
	options := &websocket.DialOptions{CompressionMode: websocket.CompressionContextTakeover}
	options.HTTPClient = &http.Client{Transport: r.transport()}
	conn, _, err := websocket.Dial(t.Context(), "wss://api.openai.com/v1/responses", options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.CloseNow() }()
	for range 3 {
		_ = conn.Write(t.Context(), websocket.MessageText, []byte(`{"type":"response.create","model":"m"}`))
		_, _, err = conn.Read(t.Context())
	}
	if err == nil || served.Load() != 2 {
		t.Errorf("the model got %d requests, and the last ended with %v", served.Load(), err)
	}
	r.wantUsage("&{[{m 14 6 0}] false}")
}
