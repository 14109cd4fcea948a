package agentbed

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/coder/websocket"
)

// AcceptWebSockets makes the mock serve the Responses API over a WebSocket. Until then it sends codex to HTTP.
func (a *API) AcceptWebSockets() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.webSockets = true
}

func (a *API) acceptsWebSockets() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.webSockets
}

// serveWebSocket answers each message as a request of its own, until the client leaves.
func (a *API) serveWebSocket(w http.ResponseWriter, r *http.Request, opening Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	emit := func(kind string, event object) {
		event["type"] = kind
		_ = conn.Write(r.Context(), websocket.MessageText, []byte(encode(event))) // the next read fails too
	}
	var conversation json.RawMessage
	for {
		_, message, err := conn.Read(r.Context())
		if err != nil {
			return
		}
		a.record(Request{
			Host: opening.Host, Path: opening.Path, Credential: opening.Credential, Header: opening.Header,
			Body: string(message), OverWebSocket: true,
		})
		var request openAIRequest
		_ = json.Unmarshal(message, &request)
		if request.Previous != "" {
			request.Input = slices.Concat(conversation, request.Input)
		}
		conversation = request.Input
		a.respond(emit, request)
	}
}
