//go:build linux

package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/serve"
)

// protocolSchema is sdk/schema.json.
type protocolSchema struct {
	Methods       map[string]struct{ Params, Result *jsonschema.Schema }
	Notifications map[string]struct{ Params *jsonschema.Schema }
	Defs          map[string]*jsonschema.Schema `json:"$defs"`
}

var loadProtocolSchema = sync.OnceValues(func() (schema protocolSchema, err error) {
	text, err := os.ReadFile("../sdk/schema.json")
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	// A field that the schema lacks must not pass.
	for _, object := range schema.Defs {
		if object.Type == "object" {
			object.AdditionalProperties = &jsonschema.Schema{Not: new(jsonschema.Schema)}
		}
	}
	return schema, err
})

// An rpcUser speaks to `ferry serve`, and holds every message to the schema. It acknowledges no output by itself.
type rpcUser struct {
	*process
	schema protocolSchema
	// asked has the method of each call, whose id is its place here.
	asked   []string
	answers map[int]rpcMessage
	events  map[int][]serve.Event
	// streamed has the output so far, by "CALL STREAM ATTEMPT".
	streamed map[string][]byte
}

type rpcMessage struct {
	ID             *int
	Method         string
	Params, Result json.RawMessage
	Error          *struct {
		Code int
		Data json.RawMessage
	}
}

func (w *world) serveRPC() *rpcUser {
	schema, err := loadProtocolSchema()
	w.check(err)
	u := &rpcUser{process: w.start("ferry", "serve"), schema: schema}
	u.answers = map[int]rpcMessage{}
	u.events = map[int][]serve.Event{}
	u.streamed = map[string][]byte{}
	w.Cleanup(func() {
		u.wait()
		w.ferry("session", "down", "--all")
	})
	return u
}

func (u *rpcUser) write(message arguments) {
	u.Helper()
	message["jsonrpc"] = "2.0"
	u.check(json.NewEncoder(u.stdin).Encode(message))
}

func (u *rpcUser) tell(method string, params arguments) {
	u.write(arguments{"method": method, "params": params})
}

// ask starts a call, and returns its id.
func (u *rpcUser) ask(method string, params arguments) int {
	u.asked = append(u.asked, method)
	u.write(arguments{"id": len(u.asked) - 1, "method": method, "params": params})
	return len(u.asked) - 1
}

func (u *rpcUser) wantFit(data json.RawMessage, reference *jsonschema.Schema) {
	u.Helper()
	resolved, err := (&jsonschema.Schema{Ref: reference.Ref, Defs: u.schema.Defs}).Resolve(nil)
	u.check(err)
	if err := resolved.Validate(unmarshal[any](u.world, data)); err != nil {
		u.Errorf("%.500s does not fit the schema: %v", data, err)
	}
}

func unmarshal[T any](w *world, data []byte) (value T) {
	w.Helper()
	w.check(json.Unmarshal(data, &value))
	return value
}

// readUntil takes messages until a condition holds.
func (u *rpcUser) readUntil(holds func() bool) {
	u.Helper()
	for !holds() {
		line, err := u.stdout.ReadBytes('\n')
		if err != nil {
			u.Fatalf("the server has ended: %s", u.wait().stderr)
		}
		u.take(unmarshal[rpcMessage](u.world, line))
	}
}

func (u *rpcUser) take(m rpcMessage) {
	u.Helper()
	if m.ID != nil {
		u.answers[*m.ID] = m
		return
	}
	call := unmarshal[struct{ Call int }](u.world, m.Params).Call
	if _, isAnswered := u.answers[call]; isAnswered {
		u.Errorf("%s came after the answer", m.Params)
	}
	if m.Method == "event" {
		u.wantFit(m.Params, u.schema.Notifications[m.Method].Params)
		u.events[call] = append(u.events[call], unmarshal[serve.Event](u.world, m.Params))
		return
	}
	chunk := unmarshal[serve.Chunk](u.world, m.Params)
	key := fmt.Sprint(call, " ", chunk.Stream, " ", chunk.Attempt)
	u.streamed[key] = append(u.streamed[key], chunk.Data...)
}

func (u *rpcUser) stdoutOf(call int) string { return string(u.streamed[fmt.Sprint(call, " stdout 0")]) }

func (u *rpcUser) isAnswered(call int) bool {
	_, found := u.answers[call]
	return found
}

// answer waits for a call to succeed.
func answer[T any](u *rpcUser, call int) T {
	u.Helper()
	u.readUntil(func() bool { return u.isAnswered(call) })
	m := u.answers[call]
	if m.Error != nil {
		u.Fatalf("%s failed: %s", u.asked[call], m.Error.Data)
	}
	u.wantFit(m.Result, u.schema.Methods[u.asked[call]].Result)
	return unmarshal[T](u.world, m.Result)
}

// rpc makes a call that must succeed, with parameters that fit the schema.
func rpc[T any](u *rpcUser, method string, params arguments) T {
	u.Helper()
	sent, err := json.Marshal(params)
	u.check(err)
	u.wantFit(sent, u.schema.Methods[method].Params)
	return answer[T](u, u.ask(method, params))
}

// failure waits for a call to fail.
func (u *rpcUser) failure(call int) serve.Failure {
	u.Helper()
	u.readUntil(func() bool { return u.isAnswered(call) })
	m := u.answers[call]
	if m.Error == nil {
		u.Fatalf("%s did not fail: %s", u.asked[call], m.Result)
	}
	u.wantFit(m.Error.Data, &jsonschema.Schema{Ref: "#/$defs/Failure"})
	return unmarshal[serve.Failure](u.world, m.Error.Data)
}

func (u *rpcUser) open(options arguments) func(pairs ...any) arguments {
	u.Helper()
	return refTo(rpc[serve.Opened](u, "session.open", arguments{"name": "dev", "options": options}).Session)
}

// refTo returns a function that makes parameters for a session, from pairs of a key and a value.
func refTo(opened *ferry.Session) func(pairs ...any) arguments {
	return func(pairs ...any) arguments {
		params := arguments{"session": serve.SessionRef{ID: opened.ID, Name: opened.Name}}
		for i := 0; i < len(pairs); i += 2 {
			params[pairs[i].(string)] = pairs[i+1]
		}
		return params
	}
}
