package agent

import (
	"encoding/gob"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
)

// A Conversation is what an agent kept of an earlier run.
type Conversation struct {
	Files []protocol.HomeFile
	// ID names the conversation that was written to last.
	ID string
}

// ReadConversation decodes the attachment of a run, and returns nil if it holds nothing to resume. A sandbox wrote
// it, so only the files that the profile names are accepted, and only an id that cannot be mistaken for a flag.
func (p *Profile) ReadConversation(attachment io.Reader) (*Conversation, error) {
	var files []protocol.HomeFile
	if err := gob.NewDecoder(io.LimitReader(attachment, 2*protocol.MaxConversation)).Decode(&files); err != nil {
		return nil, err
	}
	files = slices.DeleteFunc(files, func(f protocol.HomeFile) bool { return !p.Resume.holds(f.Path) })
	slices.SortStableFunc(files, func(a, b protocol.HomeFile) int { return b.Modified.Compare(a.Modified) })
	pattern, err := regexp.Compile(p.Resume.ID)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if found := pattern.FindStringSubmatch(file.Path); p.Resume.ID == "" {
			return &Conversation{Files: files}, nil
		} else if len(found) > 1 && found[1] != "" && !strings.HasPrefix(found[1], "-") {
			return &Conversation{Files: files, ID: found[1]}, nil
		}
	}
	return nil, nil
}

func (r Resume) holds(name string) bool {
	if !fs.ValidPath(name) || strings.Contains(name, "\x00") {
		return false
	}
	for ; name != "."; name = path.Dir(name) {
		for _, glob := range r.Files {
			if matches, _ := path.Match(glob, name); matches {
				return true
			}
		}
	}
	return false
}
