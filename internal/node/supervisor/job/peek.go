//go:build linux

package job

import (
	"os"
	"time"

	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/protocol"
)

// HasStarted reports whether the console has announced that its first job has started. It does not wait.
func (c *Console) HasStarted() bool { return isClosed(c.announced) && c.started }

// Peek returns the console's latest output. It holds up no job, and no client's place in the output moves.
func (c *Console) Peek(asked protocol.PeekRequest) protocol.Peek {
	peek := peekAt(c.logs, asked)
	if current := c.currentJob(); current != nil && current.screen != nil {
		current.screen.mu.Lock()
		defer current.screen.mu.Unlock()
		peek.Size = protocol.Size(current.screen.size)
	}
	return peek
}

// Latest returns the last job to have started of those that run, or else of those whose output is kept. Without any, console is nil.
func (t *Table) Latest() (id string, console *Console) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, each := range t.listed {
		if t.consoles[each.id] != nil && (console == nil || isClosed(console.ended) || !isClosed(each.console.ended)) {
			id = each.id
			console = each.console
		}
	}
	return id, console
}

// PeekLogs is Peek for a run whose supervisor does not answer.
func PeekLogs(folder runfolder.Folder, asked protocol.PeekRequest) protocol.Peek {
	var logs [2]*log
	for i, name := range logNames {
		logs[i] = openLog(folder.Path(name), logCapacity)
		defer logs[i].file.Close()
	}
	return peekAt(logs, asked)
}

func peekAt(logs [2]*log, asked protocol.PeekRequest) (peek protocol.Peek) {
	var written [2]time.Time
	for i, log := range logs {
		peek.Output[i], peek.Offsets[i] = log.latest(asked.Offsets[i])
		if info, err := os.Stat(log.path); err == nil {
			written[i] = info.ModTime()
		}
	}
	peek.StdoutLast = written[0].After(written[1])
	return peek
}

// latest returns the bytes from offset on, or the last protocol.MaxPeek of them, and the offset of their end.
func (l *log) latest(offset int64) (output []byte, end int64) {
	l.mu.Lock()
	offset = min(max(offset, l.end-protocol.MaxPeek, 0), l.end)
	output = make([]byte, l.end-offset)
	l.mu.Unlock()
	reader := l.reader(offset, false, true)
	defer reader.close()
	filled := 0
	for filled < len(output) {
		at, n, err := reader.next(output[filled:])
		if err != nil || at != offset+int64(filled) {
			break
		}
		filled += n
	}
	return output[:filled], offset + int64(len(output))
}
