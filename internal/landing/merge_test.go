package landing

import (
	"io"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

type texts map[object.ID]string

func (b texts) Open(id object.ID) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(b[id])), nil
}

func (b texts) add(text string) tree.Version {
	id := object.SHA1.Sum(object.Blob, []byte(text))
	b[id] = text
	return tree.Version{Mode: object.File, ID: id, Size: int64(len(text))}
}

func TestMergeTextNeedsNoCheckout(t *testing.T) {
	for _, c := range []struct{ ours, merged, conflict string }{
		{"A\nb\nc\n", "A\nb\nC\n", ""},
		{"a\nb\nx\n", "", "changed on both sides, in the same lines"},
		{"\x00\nb\nc\n", "", "changed on both sides, and not text"},
	} {
		b := texts{}
		merged, conflict, err := MergeText(t.Context(), t.TempDir(), b, b.add("a\nb\nc\n"), b.add(c.ours), b.add("a\nb\nC\n"))
		if string(merged) != c.merged || conflict != c.conflict || err != nil {
			t.Errorf("%q gave %q, %q, %v", c.ours, merged, conflict, err)
		}
	}
}
