//go:build linux

package job

import (
	"errors"
	"fmt"
	"io"

	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/wire"
)

// SendLogs sends what is kept of a run's stdout and stderr, each as one message.
func SendLogs(folder runfolder.Folder, to *wire.Channel) error {
	for _, name := range logNames {
		if err := to.SendStream(func(w io.Writer) error { return copyLog(w, folder.Path(name)) }); err != nil {
			return err
		}
	}
	return nil
}

func copyLog(to io.Writer, path string) error {
	l := openLog(path, logCapacity)
	defer l.file.Close()
	reader := l.reader(0, false, true)
	buffer := make([]byte, 256<<10)
	for {
		_, n, err := reader.next(buffer)
		if errors.Is(err, io.EOF) && l.lost > 0 {
			_, err = fmt.Fprintf(to, "\nferry: the last %d bytes of this output did not fit on the pod's disk\n", l.lost)
			return err
		}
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
