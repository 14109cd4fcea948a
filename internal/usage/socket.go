package usage

import "sync"

// mostPending bounds the requests on one WebSocket that wait for their answers.
const mostPending = 1024

// A Socket reads a WebSocket to a model, on which requests are answered in their order. Its methods may be called concurrently.
type Socket struct {
	meter *Meter

	mu             sync.Mutex
	sent, received frameScanner
	// request and event are the messages that are being read.
	request                request
	event                  answer
	requestJSON, eventJSON jsonScanner
	pending                []*call
	ended                  bool
}

// Upgraded ends an exchange whose connection has become a WebSocket, and returns the reader for that.
func (x *Exchange) Upgraded() *Socket {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ended = true
	s := &Socket{meter: x.call.meter, event: answer{format: x.call.answer.format}}
	if s.event.format == unknownFormat {
		s.meter.Unread()
	}
	s.requestJSON.report = s.request.read
	s.eventJSON.report = s.event.read
	s.sent = frameScanner{payload: s.requestJSON.feed, end: s.endRequest}
	s.received = frameScanner{payload: s.eventJSON.feed, end: s.endEvent}
	return s
}

// Sent takes bytes from the client. It returns ErrStopped if they must not go out.
func (s *Socket) Sent(data []byte) error {
	if s.meter.Stop() != "" {
		return ErrStopped
	}
	s.feed(&s.sent, data)
	return nil
}

// Received takes bytes from the server.
func (s *Socket) Received(data []byte) { s.feed(&s.received, data) }

func (s *Socket) feed(frames *frameScanner, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || frames.sawExtension {
		return
	}
	frames.feed(data)
	if frames.sawExtension {
		s.meter.Unread()
	}
}

func (s *Socket) endRequest() {
	if s.request.kind == "response.create" && len(s.pending) < mostPending {
		s.pending = append(s.pending, &call{meter: s.meter, request: s.request, isTurn: s.meter.ask(s.request)})
	}
	s.request = request{}
	s.requestJSON.reset()
}

// endEvent counts only a response's last event, which alone has figures. So they are right even if responses overlap.
func (s *Socket) endEvent() {
	event := s.event
	s.event = answer{format: event.format}
	s.eventJSON.reset()
	oldest := &call{meter: s.meter} // the Realtime API answers unasked
	if len(s.pending) > 0 {
		oldest = s.pending[0]
	}
	began := oldest.answer.model != "" || event.model != ""
	event.callsTool = event.callsTool || oldest.answer.callsTool
	if !event.finished && !event.failed {
		oldest.answer.callsTool = event.callsTool
		if event.model != "" {
			oldest.answer.model = event.model
		}
		oldest.book()
		return
	}
	s.pending = s.pending[min(len(s.pending), 1):]
	oldest.answer = event
	switch {
	case event.finished:
		oldest.end(whole)
	case began:
		oldest.end(cutShort)
	default:
		oldest.end(refused)
	}
}

// End says that the connection has closed.
func (s *Socket) End() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	for _, unanswered := range s.pending {
		if unanswered.request.warmsUp {
			unanswered.end(refused)
		} else {
			unanswered.end(cutShort)
		}
	}
	s.pending = nil
}
