package object

import (
	"bufio"
	"bytes"
	"compress/flate"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const trailer = "what follows in the pack"

func deflated(content []byte, level int) []byte {
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, level)
	_, _ = w.Write(content[:len(content)/3])
	_ = w.Flush()
	_, _ = w.Write(content[len(content)/3:])
	_ = w.Close()
	return out.Bytes()
}

func unpacked(in io.Reader, size int) (content []byte, rest string, err error) {
	source, content := bufio.NewReader(in), make([]byte, size)
	err = new(unpacker).unpack(content, source)
	after, _ := io.ReadAll(source)
	return content, string(after), err
}

func samples(t testing.TB) [][]byte {
	text, err := os.ReadFile("unpack.go")
	if err != nil {
		t.Fatal(err)
	}
	// Bytes of which each is half as likely as the last have the longest codes.
	random, noise, skewed := rand.New(rand.NewPCG(1, 2)), make([]byte, 70_000), make([]byte, 200_000)
	for i := range noise {
		noise[i] = byte(random.Uint32())
	}
	for i := range skewed {
		skewed[i] = byte(random.ExpFloat64() * 1.5)
	}
	return [][]byte{nil, []byte("a"), []byte(strings.Repeat("abc", 1000)), text, noise, skewed,
		slices.Concat(noise[:32_000], noise[:32_000], text)}
}

func TestUnpackingReversesDeflateAndReadsNoFurther(t *testing.T) {
	for i, want := range samples(t) {
		for _, level := range []int{flate.HuffmanOnly, flate.NoCompression, flate.BestSpeed, flate.BestCompression} {
			data := string(deflated(want, level)) + trailer
			for _, in := range []io.Reader{strings.NewReader(data), iotest.OneByteReader(strings.NewReader(data))} {
				if got, rest, err := unpacked(in, len(want)); err != nil || !bytes.Equal(got, want) || rest != trailer {
					t.Errorf("sample %d at level %d: %v, and %q is left", i, level, err, rest)
				}
			}
			_, _, longer := unpacked(strings.NewReader(data), len(want)+1)
			_, _, shorter := unpacked(strings.NewReader(data), max(len(want)-1, 0))
			_, _, cut := unpacked(strings.NewReader(data[:len(data)/2]), len(want))
			if longer == nil || len(want) > 1 && (shorter == nil || cut == nil) {
				t.Errorf("sample %d at level %d: a wrong size gave %v, %v and %v", i, level, longer, shorter, cut)
			}
		}
	}
}

func FuzzUnpackAgreesWithTheLibrary(f *testing.F) {
	for _, content := range samples(f)[:4] {
		f.Add(deflated(content, flate.BestCompression))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = append(data[:len(data):len(data)], trailer...)
		in := bytes.NewReader(data)
		want, wantErr := io.ReadAll(flate.NewReader(in))
		got, rest, err := unpacked(bytes.NewReader(data), len(want))
		if err == nil && (wantErr != nil || !bytes.Equal(got, want) || len(rest) != in.Len()) ||
			err != nil && wantErr == nil && in.Len() >= lookahead {
			t.Fatalf("got %q (%v), want %q (%v)", got, err, want, wantErr)
		}
	})
}
