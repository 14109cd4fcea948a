//go:build linux

package supervisor

import (
	"errors"
	"io"

	"github.com/ferry/ferry/internal/wire"
)

// SendLogs sends what is kept of stdout and of stderr, each as one message.
func (f Folder) SendLogs(to *wire.Channel) error {
	for _, name := range []string{"stdout", "stderr"} {
		if err := to.SendStream(func(w io.Writer) error { return copyLog(w, f.path(name)) }); err != nil {
			return err
		}
	}
	return nil
}

func copyLog(to io.Writer, path string) error {
	l, err := openLog(path, logCapacity)
	if err != nil {
		return err
	}
	defer l.file.Close()
	reader, buffer := l.reader(0, false, true), make([]byte, 256<<10)
	for {
		_, n, err := reader.next(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return err
		}
	}
}
