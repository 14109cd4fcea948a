package secret

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"io"
)

// Standing says how far a file's bytes have already gone from their author.
type Standing uint8

const (
	// Uncommitted bytes are on disk or in the index only.
	Uncommitted Standing = iota
	// Committed bytes are in a commit that no remote has.
	Committed
	// Pushed bytes are in a commit that a remote has.
	Pushed
)

// MaxMasked is the size of the largest file that is masked. A larger one goes to ExamineStream.
const MaxMasked = 32 << 20

// A Find is the bytes [Start, End) of the raw content. It never crosses a line break.
type Find struct {
	Rule       string
	Line       int
	Start, End int
	// Frame marks what is no secret itself, but is masked so that the rest no longer reads as a key.
	Frame bool
}

// A Ruling says what becomes of a file. If Verdict.Rule is set, it is withheld whole.
// Otherwise it travels, with Finds masked. Finds are sorted and disjoint.
type Ruling struct {
	Verdict
	Finds []Find
}

// Examine decides one version of a regular file.
func (r *Rules) Examine(path string, standing Standing, content []byte) Ruling {
	if r.Allowed(path) {
		return Ruling{}
	}
	if r.Listed(path) {
		verdict, _ := r.Judge(File{Path: path, Committed: standing != Uncommitted, Content: bytes.NewReader(content)})
		return Ruling{Verdict: verdict}
	}
	return Ruling{Finds: Search(content, standing)}
}

// ExamineStream decides a file of any size in bounded memory. Any find withholds it whole.
func (r *Rules) ExamineStream(path string, standing Standing, content io.Reader) (Verdict, error) {
	return r.Judge(File{Path: path, Committed: standing != Uncommitted && r.Listed(path), Content: content})
}

// Search finds the secrets in text that has no name, such as a commit message.
func Search(content []byte, standing Standing) (finds []Find) {
	from := 0
	builtInScanner().each(bytes.NewReader(content), func(name string, secret []byte, line int) bool {
		if at := bytes.Index(content[from:], secret); at >= 0 {
			finds = append(finds, Find{Rule: name, Line: line, Start: from + at, End: from + at + len(secret)})
			from += at + len(secret)
		}
		return true
	})
	return finds
}

// Placeholder returns what stands in for value, which is the bytes of find. It has value's length.
func Placeholder(key []byte, find Find, value []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(value)
	masked := bytes.Repeat([]byte{'x'}, len(value))
	for i, b := range mac.Sum(nil)[:min(8, len(value))] {
		masked[i] = 'a' + b%26
	}
	return masked
}

// Values returns the distinctive secret values of a file that is withheld whole.
func Values(path string, content []byte) (values [][]byte) {
	for _, find := range Search(content, Uncommitted) {
		values = append(values, content[find.Start:find.End])
	}
	return values
}
