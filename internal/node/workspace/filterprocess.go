package workspace

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/state"
)

// ServeFilter plays a git filter inside the sandbox. It cleans the bytes that
// were sent into the blob that the index has for them, smudges the other way,
// and passes all else through.
//
// It speaks git's protocol for a long-running filter, because nothing less
// overrides the one that Git LFS puts in a node's system config.
func ServeFilter(lentDir string, in io.Reader, out io.Writer) error {
	table, err := state.Load[filterTable](filepath.Join(lentDir, filterFile))
	if errors.Is(err, os.ErrNotExist) {
		table.Hash = object.SHA1
	} else if err != nil {
		return err
	}
	spool, err := os.CreateTemp("/tmp", "ferry-filter")
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	git := packets{bufio.NewReader(in), bufio.NewWriter(out)}
	for _, answer := range [][]string{{"git-filter-server", "version=2"}, {"capability=clean", "capability=smudge"}} {
		if _, err := git.readList(); err != nil {
			return err
		}
		if err := git.writeList(answer...); err != nil {
			return err
		}
	}
	for {
		request, err := git.readList()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if err := table.answer(git, slices.Contains(request, "command=smudge\n"), spool, lentDir); err != nil {
			return err
		}
	}
}

// answer filters one file, which git sends whole before it reads.
func (table filterTable) answer(git packets, smudge bool, spool *os.File, lentDir string) error {
	var size int64
	err := git.read(func(data []byte) error {
		_, err := spool.WriteAt(data, size)
		size += int64(len(data))
		return err
	})
	if err != nil {
		return err
	}
	hasher := table.Hash.New(object.Blob, size)
	if _, err := io.Copy(hasher, io.NewSectionReader(spool, 0, size)); err != nil {
		return err
	}
	if err := git.writeList("status=success"); err != nil {
		return err
	}
	if other, ok := table.counterpart(hasher.ID(), smudge); ok {
		err = copyLent(lentDir, other, git)
	} else {
		_, err = io.Copy(git, io.NewSectionReader(spool, 0, size))
	}
	if err != nil {
		return err
	}
	// One empty list ends the content, and another lets the status stand.
	return errors.Join(git.writeList(), git.writeList())
}

func (table filterTable) counterpart(given object.ID, smudge bool) (object.ID, bool) {
	for _, pair := range table.Pairs {
		if smudge && pair.Stored == given {
			return pair.Raw, true
		} else if !smudge && pair.Raw == given {
			return pair.Stored, true
		}
	}
	return object.ID{}, false
}

// packets are git's: a length in four hex digits that counts itself, then data.
// A length of zero ends a list.
type packets struct {
	in  *bufio.Reader
	out *bufio.Writer
}

const packetHeader, maxPacket = 4, 65520

// read visits the packets of one list.
func (p packets) read(visit func([]byte) error) error {
	buffer := make([]byte, maxPacket)
	for {
		if _, err := io.ReadFull(p.in, buffer[:packetHeader]); err != nil {
			return err
		}
		length, err := strconv.ParseUint(string(buffer[:packetHeader]), 16, 16)
		if err == nil && length == 0 {
			return nil
		} else if err != nil || length < packetHeader || length > maxPacket {
			return fmt.Errorf("%q starts no packet of git's", buffer[:packetHeader])
		}
		data := buffer[:length-packetHeader]
		if _, err := io.ReadFull(p.in, data); err != nil {
			return err
		}
		if err := visit(data); err != nil {
			return err
		}
	}
}

func (p packets) readList() (lines []string, err error) {
	err = p.read(func(line []byte) error {
		lines = append(lines, string(line))
		return nil
	})
	return lines, err
}

// Write sends data in as many packets as it takes.
func (p packets) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, maxPacket-packetHeader) {
		if _, err := fmt.Fprintf(p.out, "%04x%s", packetHeader+len(chunk), chunk); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// writeList leaves errors to Flush: a bufio.Writer remembers the first.
func (p packets) writeList(lines ...string) error {
	for _, line := range lines {
		_, _ = p.Write([]byte(line + "\n"))
	}
	_, _ = p.out.WriteString("0000")
	return p.out.Flush()
}
