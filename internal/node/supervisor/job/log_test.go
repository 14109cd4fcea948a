//go:build linux

package job

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

// readLog returns all that r gives, and the offset that it starts at.
func readLog(r *logReader) (start int64, text []byte) {
	defer r.close()
	for chunk := make([]byte, 5); ; {
		offset, n, err := r.next(chunk)
		if text = append(text, chunk[:n]...); err == io.EOF {
			return offset - int64(len(text)), text
		}
	}
}

func TestALogGivesItsLatestBytesFromAnyOffset(t *testing.T) {
	const capacity = 16
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		path := filepath.Join(dir, "log")
		defer os.Remove(path)
		var all []byte
		for _, chunk := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 1, capacity)).Draw(t, "chunks") {
			l := openLog(path, capacity) // anew each time, as after a supervisor's death
			_, err := l.Write(chunk)
			if all = append(all, chunk...); err != nil {
				t.Fatal(err)
			}
			from := rapid.IntRange(0, len(all)).Draw(t, "from")
			start, text := readLog(l.reader(int64(from), false, true))
			l.file.Close()
			if want := max(from, len(all)-capacity); start != int64(want) || !bytes.Equal(text, all[want:]) {
				t.Fatalf("got %q at %d, want %q at %d", text, start, all[want:], want)
			}
		}
	})
}

func TestALogWaitsOnlyForWhatAnOwnerHasNotConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openLog(filepath.Join(t.TempDir(), "log"), 8)
		defer l.file.Close()
		owner, onlooker := l.reader(0, true, false), l.reader(0, false, false)
		go func() {
			for _, chunk := range []string{"aaaa", "bbbb", "cccc", "dddd"} {
				_, _ = l.Write([]byte(chunk))
			}
			l.finish()
		}()
		stopsAt := func(want int64) {
			t.Helper()
			synctest.Wait()
			if got := l.reader(want+1, false, true).offset; got != want {
				t.Errorf("%d bytes are written, want %d", got, want)
			}
		}
		stopsAt(8)
		_, _, _ = owner.next(make([]byte, 8))
		stopsAt(8)
		owner.confirm(4)
		stopsAt(12)
		owner.close()
		stopsAt(16)
		if start, text := readLog(onlooker); start != 8 || string(text) != "ccccdddd" {
			t.Errorf("the onlooker got %q at %d", text, start)
		}
	})
}

func TestALogThatCannotBeWrittenServesItsReadersAndCountsWhatIsLost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	l := openLog(path, 8)
	_, _ = l.Write([]byte("abc"))
	_ = l.file.Close()
	for _, chunk := range []string{"de", "f"} {
		if _, err := l.Write([]byte(chunk)); err != nil {
			t.Fatal(err)
		}
	}
	l.finish()
	l.file, _ = os.Open(path)
	defer l.file.Close()
	if start, text := readLog(l.reader(0, false, true)); start != 0 || string(text) != "abcdef" {
		t.Errorf("a reader got %q at %d", text, start)
	}

	later := openLog(path, 8)
	defer later.file.Close()
	if end, _, err := later.reader(3, false, true).next(make([]byte, 8)); end != 6 || err != io.EOF {
		t.Errorf("a later reader is told of the end at %d (%v), want 6", end, err)
	}
}
