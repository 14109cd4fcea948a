//go:build linux

// Package agenthome puts an agent's files into a sandbox's private home, and takes
// its conversation out again. An earlier sandbox may have left anything there.
package agenthome

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/node/supervisor/runfolder"
	"github.com/ferry/ferry/internal/node/workspace"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// conversationGlobs is the file in a run's folder that says what to keep.
const conversationGlobs = "conversation-globs"

// SetUp writes the agent's files into the workspace's home. It empties folders
// there, so it must come before the sandbox mounts anything on them.
func SetUp(w *workspace.Workspace, folder runfolder.Folder, agent *protocol.Agent) error {
	if agent.Profile == "" {
		return nil
	}
	if err := writeFiles(w.Home(), w.Identity.Host, agent); err != nil {
		return err
	}
	return state.Save(folder.Path(conversationGlobs), &agent.Conversation, state.Disposable)
}

// SetUpTrees writes the files whose place in the home is hidden by a synced
// folder. The trees must be filled, and nothing may run yet.
func SetUpTrees(w *workspace.Workspace, agent *protocol.Agent) error {
	for _, t := range w.Trees {
		if files := agent.InTrees[t.Name]; len(files) > 0 {
			if err := writeFiles(t.Path(), w.Identity.Host, &protocol.Agent{Profile: agent.Profile, Files: files}); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeFiles(dir string, owner workspace.Owner, agent *protocol.Agent) error {
	root, err := os.OpenRoot(dir)
	if err == nil {
		defer root.Close()
		err = privateHome{root, owner}.write(agent)
	}
	if err != nil {
		return fmt.Errorf("cannot set up the home of %s: %w", agent.Profile, err)
	}
	return nil
}

// Env returns the agent's variables, with home in the place of a "~" that starts a value.
func Env(agent *protocol.Agent, home string) (env []string) {
	for _, variable := range agent.Env {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(value, "~/") {
			variable = name + "=" + home + value[1:]
		}
		env = append(env, variable)
	}
	return env
}

// A privateHome may hold whatever an earlier sandbox left there. Nothing runs in it now.
type privateHome struct {
	*os.Root
	owner workspace.Owner
}

func (h privateHome) write(agent *protocol.Agent) error {
	for _, name := range agent.Clear {
		if err := h.clear(name); err != nil {
			return err
		}
	}
	for _, file := range agent.Files {
		if err := h.clear(file.Path); err != nil {
			return err
		}
		mode := fs.FileMode(0o600)
		if file.Executable {
			mode = 0o700
		}
		err := h.WriteFile(file.Path, file.Content, mode)
		if err = errors.Join(err, h.chown(file.Path), h.Chtimes(file.Path, file.Modified, file.Modified)); err != nil {
			return err
		}
	}
	return nil
}

// clear leaves nothing at name, and only real folders on the way there.
func (h privateHome) clear(name string) error {
	if !fs.ValidPath(name) || name == "." {
		return fmt.Errorf("%q is no path in it", name)
	}
	folder := "."
	for part := range strings.SplitSeq(path.Dir(name), "/") {
		if err := h.ensureFolder(path.Join(folder, part)); err != nil {
			return err
		}
		folder = path.Join(folder, part)
	}
	// This, unlike Root's, gets through folders of mode 000. It follows no symlink.
	return state.RemoveAll(filepath.Join(h.Name(), name))
}

func (h privateHome) ensureFolder(name string) error {
	if info, err := h.Lstat(name); err == nil && info.IsDir() {
		if info.Mode()&0o700 == 0o700 {
			return nil
		}
		return h.Chmod(name, 0o700)
	}
	_ = h.Remove(name) // Mkdir tells if something is still there
	if err := h.Mkdir(name, 0o700); err != nil {
		return err
	}
	return h.chown(name)
}

func (h privateHome) chown(name string) error {
	if h.owner.UID == os.Geteuid() {
		return nil
	}
	return h.Lchown(name, h.owner.UID, h.owner.GID)
}

// KeepConversation saves the agent's conversation as an attachment of the run, once the last command has ended.
func KeepConversation(w *workspace.Workspace, folder runfolder.Folder) error {
	globs, err := state.Load[[]string](folder.Path(conversationGlobs))
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(w.Home())
	if err != nil {
		return err
	}
	defer root.Close()
	files := privateHome{Root: root}.collect(globs)
	if len(files) == 0 {
		return nil
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(files); err != nil {
		return err
	}
	return state.Write(folder.Attachment(protocol.ConversationAttachment), encoded.Bytes(), state.Durable)
}

// collect returns the regular files in and under globs, the newest first, as far as they fit.
func (h privateHome) collect(globs []string) (files []protocol.HomeFile) {
	const maxEntries = 20_000
	var found []protocol.HomeFile
	entries := 0
	for _, glob := range globs {
		names, _ := fs.Glob(h.FS(), glob)
		for _, name := range names {
			if info, err := h.Lstat(name); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
				continue
			}
			_ = fs.WalkDir(h.FS(), name, func(name string, entry fs.DirEntry, _ error) error {
				entries++
				if entries > maxEntries {
					return fs.SkipAll
				}
				if info, err := h.Lstat(name); err == nil && info.Mode().IsRegular() {
					found = append(found, protocol.HomeFile{Path: name, Modified: info.ModTime()})
				}
				return nil
			})
		}
	}
	slices.SortFunc(found, func(a, b protocol.HomeFile) int { return b.Modified.Compare(a.Modified) })
	room := int64(protocol.MaxConversation)
	for _, file := range found {
		file.Content = h.read(file.Path, room)
		if file.Content != nil {
			files = append(files, file)
			room -= int64(len(file.Content))
		}
	}
	return files
}

// read returns nil for a file that is larger than limit, or cannot be read.
func (h privateHome) read(name string, limit int64) []byte {
	file, err := h.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() > limit {
		return nil
	}
	content, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return nil
	}
	return content
}
