//go:build linux

package container

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/state"
)

// installProgram returns a copy of this program that an engine can mount and any user can run.
func installProgram(stateDir string) (string, error) {
	running, err := os.Open(sys.OwnProgram)
	if err != nil {
		return "", err
	}
	defer running.Close()
	info, err := running.Stat()
	if err != nil {
		return "", err
	}
	programs := filepath.Join(stateDir, protocol.ProgramsDir)
	if path, _ := os.Readlink(sys.OwnProgram); filepath.Dir(path) == programs && state.Exists(path) && info.Mode()&0o555 == 0o555 {
		return path, nil
	}
	stamp := state.Key(fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino))
	path := filepath.Join(programs, protocol.ProgramPrefix+stamp)
	// A copy that is used again is touched, since clean-up removes the old ones.
	if copied, err := os.Stat(path); err == nil && copied.Size() == info.Size() && os.Chtimes(path, time.Time{}, time.Now()) == nil {
		return path, nil
	}
	if isDynamic(running) {
		return "", fault.New(fault.Uncontained, "ferry's node program is not static, so it cannot run in a container").
			WithHint("build the one that FERRY_NODE names with CGO_ENABLED=0")
	}
	return path, copyProgram(path, running)
}

// isDynamic reports whether a program needs a loader, which an image may lack.
func isDynamic(program io.ReaderAt) bool {
	file, err := elf.NewFile(program)
	return err == nil && slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

// copyProgram puts program at path in one step, once it is safely on disk.
func copyProgram(path string, program io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), protocol.ProgramPrefix+"*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	defer temp.Close()
	if _, err := io.Copy(temp, program); err != nil {
		return err
	}
	if err := temp.Chmod(0o755); err != nil {
		return err
	}
	if err := temp.Sync(); err != nil {
		return err
	}
	// A file that is open for writing cannot be executed.
	if err := temp.Close(); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
