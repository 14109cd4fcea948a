package secret

import (
	"bytes"
	"io"
)

// File is one version of a regular file.
type File struct {
	Path string
	// Committed says that Content is a blob of the repository's history.
	Committed bool
	Content   io.Reader
	// Known, if not nil, is the committed version of an edited file. A key or
	// token that stands there too is no new secret. It is read only after a find.
	Known io.Reader
}

// Judge decides one file without masking. Examine replaces it.
func (r *Rules) Judge(f File) (Verdict, error) {
	standing := Uncommitted
	if f.Committed {
		if !r.Suspect(f.Path) {
			return Verdict{}, nil
		}
		standing = Committed
	}
	if f.Known == nil {
		verdict, err := r.ExamineStream(f.Path, standing, f.Content)
		verdict.Named = verdict.Rule != "" && r.Suspect(f.Path)
		return verdict, err
	}
	content, err := io.ReadAll(f.Content)
	if err != nil {
		return Verdict{}, err
	}
	ruling := r.Examine(f.Path, standing, content)
	if len(ruling.Finds) == 0 {
		return ruling.Verdict, nil
	}
	known, err := io.ReadAll(f.Known)
	for _, find := range ruling.Finds {
		if !bytes.Contains(known, content[find.Start:find.End]) {
			return Verdict{Rule: find.Rule, Line: find.Line}, err
		}
	}
	return Verdict{}, err
}
