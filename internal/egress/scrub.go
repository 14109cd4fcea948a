package egress

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/zstd"
)

type secrets []secret

// mask names the key in the place of each secret, for a log.
func (ss secrets) mask(text string) string {
	for _, s := range ss {
		text = strings.ReplaceAll(text, s.text, "[key "+s.key+"]")
	}
	return text
}

// cover overwrites each secret in data.
func (ss secrets) cover(data []byte) {
	for _, s := range ss {
		for rest, text := data, []byte(s.text); ; {
			at := bytes.Index(rest, text)
			if at < 0 {
				break
			}
			rest = rest[at+copy(rest[at:], s.cover):]
		}
	}
}

func (ss secrets) coverHeader(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			covered := []byte(value)
			ss.cover(covered)
			values[i] = string(covered)
		}
		for _, s := range ss {
			if strings.Contains(strings.ToLower(name), strings.ToLower(s.text)) {
				delete(header, name)
			}
		}
	}
}

// harmlessStart is how many of a secret's first bytes may go out before the
// rest shows them for what they are. Holding back every "s" that ends a chunk,
// in case "k-" follows, would stall streams.
const harmlessStart = 4

// unfinished returns the length of the longest end of data that may be the start
// of a secret: a word that begins as one does. It must not look at more of the
// secret than that. A command can have the host echo a guess, as in a WebSocket's
// ping, and what is held back would tell it the key letter by letter.
func (ss secrets) unfinished(data []byte) (longest int) {
	for _, s := range ss {
		tail := data[max(0, len(data)-len(s.text)+1):]
		tail = tail[1+bytes.LastIndexFunc(tail, func(r rune) bool {
			return (r <= ' ' || strings.ContainsRune(`"'<>{}[],;`, r)) && !strings.ContainsRune(s.text, r)
		}):]
		if at := bytes.Index(tail, []byte(s.text[:harmlessStart+1])); at >= 0 {
			longest = max(longest, len(tail)-at)
		}
	}
	return longest
}

// A scrubber overwrites secrets in a stream, also across reads.
type scrubber struct {
	from    io.Reader
	secrets secrets
	// window[:given] has been passed on, and window[given:ready] may be.
	window       []byte
	given, ready int
	err          error
}

func (s *scrubber) Read(p []byte) (int, error) {
	for s.given == s.ready {
		if s.err != nil || len(p) == 0 {
			return 0, s.err
		}
		s.fill(p)
	}
	n := copy(p, s.window[s.given:s.ready])
	s.given += n
	return n, nil
}

func (s *scrubber) fill(scratch []byte) {
	done := max(0, s.given-harmlessStart)
	var n int
	n, s.err = s.from.Read(scratch)
	s.window = append(append(s.window[:0], s.window[done:]...), scratch[:n]...)
	s.given -= done
	s.secrets.cover(s.window)
	s.ready = len(s.window)
	if s.err != io.EOF {
		s.ready = max(s.given, s.ready-s.secrets.unfinished(s.window))
	}
}

// decode undoes a Content-Encoding. Closing the result does not close body.
func decode(body io.Reader, encoding string) (io.ReadCloser, error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
		return io.NopCloser(body), nil
	case "gzip", "x-gzip":
		return gzip.NewReader(body)
	case "deflate":
		return zlib.NewReader(body)
	case "zstd":
		decoder, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20), zstd.WithDecoderLowmem(true))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, fmt.Errorf("the encoding %q cannot be read", encoding)
}

func encodingOf(header http.Header) string {
	return strings.Join(header.Values("Content-Encoding"), ",")
}
