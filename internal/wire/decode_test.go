package wire

import (
	"bytes"
	"encoding/gob"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type decoded struct {
	Name  string
	Inner *struct{ Numbers []int }
	Table map[string]bool
}

func encoded(t testing.TB, value any) []byte {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func TestDecodeKeepsNothingOfAnEarlierValue(t *testing.T) {
	full := decoded{"a", &struct{ Numbers []int }{[]int{1, 2}}, map[string]bool{"x": true}}
	for range 2 * mostUses {
		for _, want := range []decoded{full, {}, {Name: strings.Repeat("b", 300)}, {Name: strings.Repeat("c", MaxSmallGob)}} {
			data := encoded(t, want)
			var got decoded
			if err := Decode(data, &got); err != nil || !cmp.Equal(got, want) {
				t.Fatalf("got %.100v and %v, want %.100v", got, err, want)
			}
			if err := Decode(data[:len(data)-1], new(decoded)); err == nil {
				t.Fatal("a gob that was cut short has passed")
			}
		}
	}
}

func TestTheValueIsFoundBehindTheDefinitions(t *testing.T) {
	for _, size := range []int{0, 100, 200, 20000} {
		var stream bytes.Buffer
		encoder := gob.NewEncoder(&stream)
		value := decoded{Name: strings.Repeat("a", size)}
		_ = encoder.Encode(value)
		first := stream.Len()
		_ = encoder.Encode(value) // this time there are no definitions
		if got, want := valueOffset(stream.Bytes()[:first]), 2*first-stream.Len(); got != want {
			t.Errorf("with %d bytes: got %d, want %d", size, got, want)
		}
	}
}

func FuzzDecodeAgreesWithANewDecoder(f *testing.F) {
	valid := encoded(f, decoded{Name: "a", Table: map[string]bool{"x": true}})
	f.Add(valid)
	f.Add(append(bytes.Clone(valid), encoded(f, decoded{Name: "b"})[valueOffset(valid):]...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var want decoded
		wantErr := gob.NewDecoder(bytes.NewReader(data)).Decode(&want)
		for range 2 {
			var got decoded
			if err := Decode(data, &got); (err == nil) != (wantErr == nil) || err == nil && !cmp.Equal(got, want) {
				t.Fatalf("got %v and %v, want %v and %v", got, err, want, wantErr)
			}
		}
	})
}
