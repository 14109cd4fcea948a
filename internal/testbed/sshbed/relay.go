//go:build linux

package sshbed

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// A Mode is how a relay treats connections.
type Mode int

const (
	// Pass relays everything.
	Pass Mode = iota
	// Refuse closes new connections at once. Open ones go on.
	Refuse
	// Silent accepts connections and never answers. Those that are open, or are
	// opened meanwhile, stay open and dead for good, as after a lid is closed.
	Silent
)

// A Relay is the network between the caller and a node. It is safe for concurrent use.
type Relay struct {
	listener net.Listener
	dial     func() (net.Conn, error)

	mu       sync.Mutex
	mode     Mode
	delay    time.Duration
	links    map[*link]struct{}
	accepted int
	carried  int64
	// cutAt is the value of carried at which to cut, or negative.
	cutAt int64
}

// A link is one relayed connection. Relay.mu guards its fields.
type link struct {
	ends []net.Conn
	dead bool
}

// NewRelay listens on loopback, and passes each connection on to one that dial makes.
func NewRelay(dial func() (net.Conn, error)) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, dial: dial, links: map[*link]struct{}{}, cutAt: -1}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			r.admit(near)
		}
	}()
	return r, nil
}

// Port is where the relay listens, on 127.0.0.1.
func (r *Relay) Port() int { return r.listener.Addr().(*net.TCPAddr).Port }

// SetDelay adds roundTrip to every exchange, half each way, without limiting throughput.
func (r *Relay) SetDelay(roundTrip time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delay = roundTrip / 2
}

// SetMode changes the mode from now on.
func (r *Relay) SetMode(mode Mode) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mode = mode
	for l := range r.links {
		l.dead = l.dead || mode == Silent
	}
}

// Cut closes every open connection.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

func (r *Relay) cut() {
	for l := range r.links {
		r.drop(l)
	}
}

func (r *Relay) drop(l *link) {
	for _, end := range l.ends {
		end.Close()
	}
	l.dead = true
	delete(r.links, l)
}

// CutAfter cuts once, when count more bytes have passed, both directions
// together. A negative count calls that off.
func (r *Relay) CutAfter(count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cutAt = r.carried + count
	if count < 0 {
		r.cutAt = -1
	}
}

// Carried counts the bytes that have passed, both directions together.
func (r *Relay) Carried() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.carried
}

// Accepted counts the connections that have been tried, in any mode.
func (r *Relay) Accepted() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted
}

// Stop ends the relay and its connections.
func (r *Relay) Stop() {
	r.listener.Close()
	r.SetMode(Refuse)
	r.Cut()
}

func (r *Relay) admit(near net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.accepted++
	l := &link{ends: []net.Conn{near}}
	r.links[l] = struct{}{}
	switch r.mode {
	case Refuse:
		r.drop(l)
	case Pass:
		far, err := r.dial()
		if err != nil {
			r.drop(l)
			return
		}
		l.ends = append(l.ends, far)
		go r.carry(l, near, far)
		go r.carry(l, far, near)
	}
}

// carry relays one direction. Reading runs ahead of the delay.
func (r *Relay) carry(l *link, from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 4096)
	go func() {
		defer close(packets)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			r.mu.Lock()
			due := time.Now().Add(r.delay)
			r.mu.Unlock()
			packets <- packet{bytes.Clone(buffer[:n]), due}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		allowed, last := r.allow(l, len(p.data))
		_, _ = to.Write(p.data[:allowed]) // the other direction notices a closed end
		if last {
			r.Cut()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !l.dead {
		r.drop(l)
	}
}

// allow says how many of count bytes may pass, and whether to cut after them.
func (r *Relay) allow(l *link, count int) (allowed int, last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.dead {
		return 0, false
	}
	last = r.cutAt >= 0 && r.carried+int64(count) >= r.cutAt
	if last {
		count = int(r.cutAt - r.carried)
		r.cutAt = -1
		l.dead = true
	}
	r.carried += int64(count)
	return count, last
}
