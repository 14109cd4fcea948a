package wire

import (
	"bytes"
	"errors"
	"testing"
)

type sample struct {
	Name  string
	List  []int64
	Table map[string][]byte
}

func FuzzFrames(f *testing.F) {
	for _, compress := range []bool{false, true} {
		var stream bytes.Buffer
		c := NewChannel(&stream, compress)
		_ = Send(c, sample{"name", []int64{1, -2}, map[string][]byte{"key": make([]byte, 5000)}})
		_ = c.SendBytes(nil)
		f.Add(stream.Bytes())
	}
	f.Add([]byte{flagLast | flagAborted, 0, 0, 0})
	f.Add([]byte{0, 0, 0, 1, 'a', 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		c := NewChannel(bytes.NewBuffer(data), false)
		for range len(data) + 1 {
			_, err := Receive[sample](c, 1<<20)
			if errors.Is(err, ErrLost) {
				return
			} else if err != nil && !errors.Is(err, ErrProtocol) && !errors.Is(err, ErrAborted) {
				t.Fatalf("an error of no known class: %v", err)
			}
		}
		t.Fatal("more messages than bytes")
	})
}
