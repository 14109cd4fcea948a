package excerpt

import "github.com/ferry/ferry/internal/fault"

// mostWhole bounds what a sandbox can make its caller hold in memory.
const mostWhole = 256 << 20

// Whole is a writer for bytes that are of no use if they are cut, such as a file's. It refuses more than fit in memory.
type Whole struct {
	Bytes []byte
	name  string
}

// NewWhole takes what an error is to call the bytes.
func NewWhole(name string) *Whole { return &Whole{Bytes: []byte{}, name: name} }

func (w *Whole) Write(data []byte) (int, error) {
	if len(w.Bytes)+len(data) > mostWhole {
		return 0, fault.New(fault.Refused, "%q is over the limit of %d MiB", w.name, mostWhole>>20).WithKind(fault.TooLarge).
			WithHint("copy it in parts, or as a stream")
	}
	w.Bytes = append(w.Bytes, data...)
	return len(data), nil
}
