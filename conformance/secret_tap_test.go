//go:build linux

package conformance

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

func init() { parts = append(parts, playTap) }

// playTap stands in front of the real node, and records all that home sends.
func playTap() {
	dir := os.Getenv("FERRY_TEST_TAP")
	if dir == "" || os.Args[0] != protocol.NodeName {
		return
	}
	record, err := os.CreateTemp(dir, "stream")
	if err != nil {
		panic(err)
	}
	node := &exec.Cmd{
		Path: os.Getenv("FERRY_TEST_REAL_NODE"), Args: os.Args, Stdin: io.TeeReader(os.Stdin, record), Stdout: os.Stdout, Stderr: os.Stderr,
	}
	_ = node.Run()
	os.Exit(node.ProcessState.ExitCode())
}

// copyTap puts this test binary where any user can run it. A child does the
// writing: a descriptor open here could leak into a fork and make the copy busy.
var copyTap = sync.OnceValue(func() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return exec.Command("install", "-m", "755", self, filepath.Join(binDir, "tap")).Run()
})

// tapped returns the world with its local streams recorded.
func (w *world) tapped() *world {
	w.needs(localNode, builtInSandbox)
	w.check(copyTap())
	w.sh("mkdir " + w.base + "/tapped")
	return w.with("FERRY_NODE="+binDir+"/tap", "FERRY_TEST_REAL_NODE="+binDir+"/ferry", "FERRY_TEST_TAP="+w.base+"/tapped")
}

// streamed returns every message that home has sent, with its packs inflated.
func (w *world) streamed() (all []byte) {
	records, err := filepath.Glob(w.base + "/tapped/*")
	w.check(err)
	for _, path := range records {
		raw, err := os.ReadFile(path)
		w.check(err)
		// Requests come before the multiplexer, whose frames start with a zero.
		rest := bytes.NewBuffer(raw)
		for rest.Len() > 0 && rest.Bytes()[0] != 0 {
			request, err := wire.NewChannel(rest, false).ReceiveBytes(math.MaxInt32)
			w.check(err)
			all = append(all, request...)
		}
		for _, channel := range demultiplex(rest) {
			for messages := wire.NewChannel(channel, false); channel.Len() > 0; {
				message, _ := messages.ReceiveBytes(math.MaxInt32) // the last may be cut short
				all = append(all, inflated(message)...)
			}
		}
	}
	return all
}

// demultiplex sorts the data in yamux's frames by stream.
func demultiplex(frames *bytes.Buffer) map[uint32]*bytes.Buffer {
	const headerSize, typeData = 12, 0
	channels := map[uint32]*bytes.Buffer{}
	for frames.Len() >= headerSize {
		if header := frames.Next(headerSize); header[1] == typeData {
			id := binary.BigEndian.Uint32(header[4:])
			if channels[id] == nil {
				channels[id] = new(bytes.Buffer)
			}
			channels[id].Write(frames.Next(int(binary.BigEndian.Uint32(header[8:]))))
		}
	}
	return channels
}

// inflated returns data, and after it whatever zlib makes of any part of it. It
// knows no format, so it also finds an object that no index lists.
func inflated(data []byte) []byte {
	all := bytes.NewBuffer(bytes.Clone(data))
	for i := 0; i+2 < len(data); i++ {
		if data[i]&0x8f == 0x08 && binary.BigEndian.Uint16(data[i:])%31 == 0 {
			if content, err := zlib.NewReader(bytes.NewReader(data[i:])); err == nil {
				_, _ = all.ReadFrom(content)
			}
		}
	}
	return all.Bytes()
}

// onNode returns the names and inflated contents of all that the node keeps.
func (w *world) onNode() (all []byte) {
	w.check(filepath.WalkDir(filepath.Join(w.nodeDir, "node"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			// A supervisor may still be tidying up. The node's program is only slow to search.
			if content, _ := os.ReadFile(path); !bytes.HasPrefix(content, []byte(elf.ELFMAG)) {
				all = append(append(all, path...), inflated(content)...)
			}
		}
		return nil
	}))
	return all
}
