package serve

import (
	"context"
	"reflect"
	"sync"

	"github.com/creachadair/jrpc2"

	"github.com/ferry/ferry"
)

// methods has every method by name.
var methods = sync.OnceValue(func() map[string]method {
	return map[string]method{
		"hello": newMethod("Return the versions of the protocol and of ferry.", (*call).hello),

		"run":      newMethod("Run a command on a copy of the checkout, and land its edits.", (*call).run),
		"attempts": newMethod("Run a command several times from one snapshot, and hold every result.", (*call).attempts),
		"plan":     newMethod("Say what a run would send.", (*call).plan),
		"wait":     newMethod("Wait for a run, and land its edits.", onRun((*ferry.Client).Wait)),
		"attach":   newMethod("Wait for a run, with its streams.", (*call).attach),
		"stop":     newMethod("End a run's command, and fetch its edits so far.", onRun((*ferry.Client).Stop)),
		"show":     newMethod("Return one run.", onRun((*ferry.Client).Show)),
		"logs":     newMethod("Return a run's output.", (*call).logs),
		"list":     newMethod("List every run, newest first.", (*call).list),
		"nodes":    newMethod("Ask every node how it is.", (*call).nodes),

		"diff":  newMethod("Return a run's result as a patch.", (*call).diff),
		"apply": newMethod("Land a result that is held or was undone.", (*call).apply),
		"undo":  newMethod("Take back what a run has landed.", (*call).undo),
		"drop":  newMethod("Discard a run and its result.", (*call).drop),

		"allow":   newMethod("Let a live run or session reach more.", onRules((*ferry.Client).Allow)),
		"revoke":  newMethod("Close what the rules name for a live run or session.", onRules((*ferry.Client).Revoke)),
		"ports":   newMethod("Change the ports of a live run or session, and list them.", (*call).ports),
		"traffic": newMethod("List what a run has asked the network for.", (*call).traffic),

		"session.open":  newMethod("Start a session, or reuse the one of that name if its settings are the same.", (*call).open),
		"session.find":  newMethod("Return the session of that name.", (*call).findSession),
		"session.enter": newMethod("Return the sandbox of a live run as a session.", (*call).enter),
		"session.list":  newMethod("List the sessions, newest first.", (*call).listSessions),
		"session.fork":  newMethod("Start new sessions as copies of one.", (*call).fork),
		"session.pull":  newMethod("Land the session's edits.", (*call).pull),
		"session.push":  newMethod("Take the checkout's edits into the session.", (*call).push),
		"session.port":  newMethod("Keep a port of the session open on this machine, until the call is cancelled.", (*call).port),
		"session.down":  newMethod("End a session, and hold the work that was not pulled.", (*call).down),

		"session.exec":   newMethod("Run a command in a session.", (*call).exec),
		"session.attach": newMethod("Follow a command that was detached, with its streams.", (*call).attachJob),
		"session.logs":   newMethod("Return the output of a command that was detached.", (*call).jobLogs),
		"session.jobs":   newMethod("List a session's commands.", (*call).jobs),
		"session.kill":   newMethod("Send a signal to a command.", (*call).kill),

		"session.read":     newMethod("Return the bytes of a file in the session.", (*call).readFile),
		"session.write":    newMethod("Write a file in the session, whole or not at all.", (*call).writeFile),
		"session.copy_in":  newMethod("Copy a file or folder into the session, under its secret rules.", copying((*ferry.Session).CopyIn)),
		"session.copy_out": newMethod("Copy a file or folder out of the session, with no undo.", copying((*ferry.Session).CopyOut)),
	}
})

// A Signature describes a message for the schema.
type Signature struct {
	Summary string
	// Answer is nil for a notification.
	Params, Answer reflect.Type
}

// FromClient describes every message that a client may send, by name.
func FromClient() map[string]Signature {
	all := map[string]Signature{}
	for name, method := range methods() {
		all[name] = method.Signature
	}
	for name, message := range steering() {
		all[name] = message.Signature
	}
	return all
}

// FromServer describes every notification that the server sends, by name.
func FromServer() map[string]Signature {
	return map[string]Signature{
		"event":  {Summary: "Tell of a call's progress.", Params: reflect.TypeFor[Event]()},
		"output": {Summary: "Pass on the next bytes of a stream.", Params: reflect.TypeFor[Chunk]()},
	}
}

type method struct {
	Signature
	handler func(*call) jrpc2.Handler
}

// placed is the parameters of any method. They embed an InFolder.
type placed interface{ folder(servers string) string }

func newMethod[Params placed, Answer any](summary string, work func(*call, Params) (Answer, error)) method {
	handler := func(c *call) jrpc2.Handler {
		return func(_ context.Context, request *jrpc2.Request) (any, error) {
			defer c.server.end(c)
			params, err := decode[Params](request)
			if err != nil {
				return nil, rpcError(err, Failure{})
			}
			c.client.Dir = params.folder(c.client.Dir)
			answer, err := work(c, params)
			if err != nil {
				return nil, rpcError(err, salvage(answer))
			}
			return answer, nil
		}
	}
	return method{Signature{summary, reflect.TypeFor[Params](), reflect.TypeFor[Answer]()}, handler}
}

// Hello says which server this is.
type Hello struct {
	// Protocol is the version of the protocol.
	Protocol int `json:"protocol"`
	// Version is ferry's.
	Version string `json:"version"`
}

func (c *call) hello(InFolder) (Hello, error) { return Hello{Protocol, c.server.Version}, nil }
