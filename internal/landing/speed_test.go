package landing

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// timeApply times Lock, Apply and Close, and undoes the landing off the clock.
func timeApply(b *testing.B, s *scene) {
	s.check(os.MkdirAll(s.Dir, 0o700))
	for b.Loop() {
		s.lands(apply)
		b.StopTimer()
		s.lands(undo)
		b.StartTimer()
	}
}

func BenchmarkEditedFiles(b *testing.B) {
	for _, count := range []int{1, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			sent, returned := layout{}, layout{}
			for i := range count {
				path := fmt.Sprintf("src/%d/%d.go", i/20, i)
				sent[path], returned[path] = "old "+path, "new "+path
			}
			timeApply(b, newScene(b, b.TempDir(), sent, returned, sent))
		})
	}
}

// zeros is one blob of that many zero bytes.
type zeros int64

func (zeros) Read(data []byte) (int, error) {
	clear(data)
	return len(data), nil
}

func (z zeros) Open(object.ID) (io.ReadCloser, error) {
	return io.NopCloser(io.LimitReader(z, int64(z))), nil
}

func BenchmarkHugeFile(b *testing.B) {
	const size = 2 << 30
	s := newScene(b, b.TempDir(), nil, nil, nil)
	id, err := copyHashing(b.Context(), io.Discard, io.LimitReader(zeros(0), size), size, object.SHA1)
	s.check(err)
	s.Changes, s.Blobs = []tree.Change{{Path: "huge", New: tree.Version{Mode: object.File, ID: id, Size: size}}}, zeros(size)
	timeApply(b, s)
}
