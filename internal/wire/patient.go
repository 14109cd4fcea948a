package wire

import (
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// PatientClient is [Client] for a stream that is carried over another session. It
// does not compress, and its peer may say nothing for as long as silence.
func PatientClient(stream io.ReadWriteCloser, silence time.Duration) *Session {
	return start(yamux.Client, stream, false, silence/(Silence/heartbeat))
}

// PatientServer is the accepting end for a [PatientClient].
func PatientServer(stream io.ReadWriteCloser, silence time.Duration) *Session {
	return start(yamux.Server, stream, false, silence/(Silence/heartbeat))
}
