//go:build linux

package runfolder

import (
	"io"
	"os"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

const attachmentPrefix = "attachment-"

// Attachment returns the path for a file that comes home with the result.
// name is one that protocol.IsAttachment takes.
func (f Folder) Attachment(name string) string { return f.Path(attachmentPrefix + name) }

// Attachments lists the names of the run's attachments.
func (f Folder) Attachments() (names []string) {
	for _, file := range state.Names(string(f)) {
		if name, ok := strings.CutPrefix(file, attachmentPrefix); ok && protocol.IsAttachment(name) {
			names = append(names, name)
		}
	}
	return names
}

// Fetch answers a request for a piece of an attachment.
func (f Folder) Fetch(name string, offset int64) (*protocol.Reply, error) {
	file, err := os.Open(f.Attachment(name))
	if err != nil || !protocol.IsAttachment(name) {
		return &protocol.Reply{}, nil //nolint:nilerr // the Reply says so
	}
	defer file.Close()
	chunk, err := io.ReadAll(io.NewSectionReader(file, offset, protocol.MaxSmall/2))
	return &protocol.Reply{Found: true, Chunk: chunk}, err
}
