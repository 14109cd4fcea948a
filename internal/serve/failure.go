package serve

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/creachadair/jrpc2"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
)

// Failure is the data of an error: what went wrong, and how far the call had come.
type Failure struct {
	ferry.Error
	// Result is the run as it stands, with any conflicts.
	Result *ferry.Result `json:"result,omitempty"`
	// Output is what the command or the set-up has written.
	Output *Output `json:"output,omitempty"`
	// Pushed lists the conflicts of a push.
	Pushed *ferry.Pushed `json:"pushed,omitempty"`
}

// rpcError adds err to what else is known of a failure.
func rpcError(err error, failure Failure) *jrpc2.Error {
	if public, ok := errors.AsType[*ferry.Error](err); ok {
		failure.Error = *public
	} else {
		known := fault.From(err, fault.Transfer)
		failure.Error = ferry.Error{
			Code:    ferry.Code(known.Code),
			Kind:    ferry.ErrorKind(known.PublicKind()),
			Message: known.Message,
			Hint:    cmp.Or(known.Hint, "make the call again if you still want it"),
		}
	}
	code := jrpc2.Code(failure.Code)
	if errors.Is(err, errParams) {
		code = jrpc2.InvalidParams
	}
	data, _ := json.Marshal(failure) // ferry's records hold nothing that JSON cannot
	return &jrpc2.Error{Code: code, Message: failure.Message, Data: data}
}

// salvage returns what is of use in the answer of a method that has failed.
func salvage[Answer any](answer Answer) Failure {
	switch partial := any(answer).(type) {
	case *ferry.Result:
		return Failure{Result: partial}
	case *ferry.Pushed:
		return Failure{Pushed: partial}
	case Ran:
		return Failure{Result: partial.Result, Output: &partial.Output}
	case Executed:
		return Failure{Output: &partial.Output}
	case Opened:
		return Failure{Output: &partial.Output}
	}
	return Failure{}
}
