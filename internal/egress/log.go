package egress

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/protocol"
)

// Limits on a log. Past captureBudget entries lose their captures, and past
// logBudget they are only counted.
const (
	captureBudget = 96 << 20
	logBudget     = 128 << 20
	maxURL        = 8 << 10
)

// An Entry is one tunnel or one request.
type Entry struct {
	ID   int       `json:"id"`
	Time time.Time `json:"time"`
	// Duration is 0 until the entry has ended.
	Duration time.Duration `json:"duration,omitempty"`
	// Method is CONNECT for a tunnel, and [Forwarded] for a forwarded port.
	Method  string `json:"method"`
	Host    string `json:"host"`
	Port    uint16 `json:"port"`
	URL     string `json:"url,omitempty"`
	Address string `json:"address,omitempty"`
	Status  int    `json:"status,omitempty"`
	Blocked bool   `json:"blocked,omitempty"`
	// Opened marks a tunnel whose requests have entries of their own.
	Opened   bool     `json:"opened,omitempty"`
	Error    string   `json:"error,omitempty"`
	Sent     int64    `json:"sent,omitempty"`
	Received int64    `json:"received,omitempty"`
	Keys     []string `json:"keys,omitempty"`
	Request  *Message `json:"request,omitempty"`
	Reply    *Message `json:"reply,omitempty"`
	Frames   []Frame  `json:"frames,omitempty"`

	// unreached means that Error is why the host gave no answer.
	unreached bool
}

// Forwarded is the Method of a connection to a forwarded port.
const Forwarded = "FORWARD"

// A Log is a file with an Entry in JSON on each line, written when it begins
// and again when it ends, so that neither a long tunnel nor a crash hides one.
// It is safe for concurrent use.
type Log struct {
	// Path is created at the first entry.
	Path string

	mu      sync.Mutex
	file    *os.File
	closed  bool
	entries int
	size    int
	report  protocol.NetworkReport
	// refusals are those that have added to the report's Blocked or Rules.
	refusals []refusal
}

// Begin numbers and logs an entry, which the caller completes and passes to End.
func (l *Log) Begin(entry Entry) *Entry {
	l.mu.Lock()
	l.entries++
	entry.ID = l.entries
	entry.Time = time.Now()
	l.mu.Unlock()
	entry.Method = entry.Method[:min(len(entry.Method), 32)]
	entry.URL = entry.URL[:min(len(entry.URL), maxURL)]
	if !l.write(&entry, logBudget) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.report.Unlogged++
	}
	return &entry
}

// End logs how an entry ended.
func (l *Log) End(entry *Entry) {
	entry.Duration = max(1, time.Since(entry.Time))
	if entry.unreached {
		l.miss(Target{entry.Host, entry.Port}, entry.Error)
	}
	if entry.Request != nil {
		if l.write(entry, captureBudget) {
			return
		}
		entry.Request = nil
		entry.Reply = nil
		entry.Frames = nil
		l.mu.Lock()
		l.report.Uncaptured++
		l.mu.Unlock()
	}
	l.write(entry, logBudget)
}

func (l *Log) write(entry *Entry, budget int) bool {
	line, err := json.Marshal(entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil || l.closed || l.size+len(line) >= budget {
		return false
	}
	if l.file == nil {
		if l.file, err = os.OpenFile(l.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return false
		}
	}
	n, err := l.file.Write(append(line, '\n'))
	if err != nil {
		_ = l.file.Truncate(int64(l.size)) // half a line would spoil the next one too
		return false
	}
	l.size += n
	return true
}

func (l *Log) block(refused *refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list(*refused)
}

func (l *Log) list(refused refusal) {
	add := func(list *[]string, text string) bool {
		isNew := text != "" && len(*list) < protocol.MaxBlocked && !slices.Contains(*list, text)
		if isNew {
			*list = append(*list, text)
		}
		return isNew
	}
	newHost := add(&l.report.Blocked, refused.target.Host)
	newRule := add(&l.report.Rules, refused.rule)
	if newHost || newRule {
		l.refusals = append(l.refusals, refused)
	}
}

// unblock takes the refusals that have been answered out of the report. Their entries stay in the log.
func (l *Log) unblock(isAnswered func(refusal) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	standing := slices.DeleteFunc(l.refusals, isAnswered)
	l.refusals = nil
	l.report.Blocked = nil
	l.report.Rules = nil
	for _, refused := range standing {
		l.list(refused)
	}
}

func (l *Log) miss(target Target, why string) {
	const longest = 400
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget(target)
	if len(l.report.Unreached) < protocol.MaxBlocked {
		l.report.Unreached = append(l.report.Unreached, protocol.Miss{Host: target.String(), Reason: why[:min(len(why), longest)]})
	}
}

// reached takes target out of the report's Unreached.
func (l *Log) reached(target Target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget(target)
}

func (l *Log) forget(target Target) {
	host := target.String()
	l.report.Unreached = slices.DeleteFunc(l.report.Unreached, func(miss protocol.Miss) bool { return miss.Host == host })
}

// Report sums up the log so far.
func (l *Log) Report() protocol.NetworkReport {
	l.mu.Lock()
	defer l.mu.Unlock()
	report := l.report
	report.Blocked = slices.Clone(report.Blocked)
	report.Rules = slices.Clone(report.Rules)
	report.Unreached = slices.Clone(report.Unreached)
	return report
}

// Close ends the log. Later entries are dropped.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.file != nil {
		_ = l.file.Close() // every write has been checked
	}
}

// ReadLog returns the latest state of each entry, in the order they began. It
// skips a line that a crash or a full disk cut short.
func ReadLog(r io.Reader) ([]Entry, error) {
	entries := map[int]Entry{}
	lines := bufio.NewScanner(io.LimitReader(r, logBudget))
	lines.Buffer(nil, logBudget+1)
	for lines.Scan() {
		var entry Entry
		if json.Unmarshal(lines.Bytes(), &entry) == nil {
			entries[entry.ID] = entry
		}
	}
	return slices.SortedFunc(maps.Values(entries), func(a, b Entry) int { return cmp.Compare(a.ID, b.ID) }), lines.Err()
}
