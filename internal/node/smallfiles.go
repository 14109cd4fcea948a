//go:build linux

package node

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// readerIdle is how long the reader waits for another path. While it waits, its session is not idle.
const readerIdle = 5 * time.Second

// serveSmallFiles is the job of protocol.ReadVerb. It runs as a command in the sandbox, so it may read just what any other may.
func serveSmallFiles() error {
	// The folder may be replaced by another of its name between two requests.
	workdir, err := os.Getwd()
	if err != nil {
		return err
	}
	home := wire.NewChannel(stdio{}, false)
	for {
		idle := time.AfterFunc(readerIdle, func() { os.Exit(0) })
		asked, err := home.ReceiveBytes(protocol.MaxSmall)
		if err != nil {
			return err
		}
		idle.Stop()
		name := inHomeFolder(string(asked))
		if !filepath.IsAbs(name) {
			name = workdir + "/" + name
		}
		// A failure reaches home as an aborted message. If home has gone, the next request tells.
		_ = home.SendStream(func(out io.Writer) error { return copySmallFile(out, name) })
	}
}

func copySmallFile(out io.Writer, name string) error {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > protocol.MaxSmallFile {
		return errors.New("it is no small file")
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(out, file)
	return err
}
