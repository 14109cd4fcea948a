package sshserver

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// keyAlias is the one name under which ssh looks up the key of every run.
const keyAlias = "runs" + suffix

func knownHostsPath(stateDir string) string {
	return filepath.Join(stateDir, "ssh", "ferry_known_hosts")
}

// loadHostKey returns the state folder's host key, and sees to it that the file of known hosts has it. ssh reads
// that file only when the server has answered, so it accepts a key that had to be made anew.
func loadHostKey(stateDir string) (ssh.Signer, error) {
	seed, err := loadSeed(filepath.Join(stateDir, "ssh", "host-key"))
	var key ssh.Signer
	if err == nil {
		key, err = ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed))
	}
	if err == nil {
		// The pattern also serves a client that ignores the alias.
		err = keepKnown(knownHostsPath(stateDir), append([]byte("*"+suffix+" "), ssh.MarshalAuthorizedKey(key.PublicKey())...))
	}
	if err != nil {
		return nil, fault.New(fault.Transfer, "ferry's SSH host key cannot be kept: %w", err).
			WithHint("make sure that you can write %s, and that its disk has room", filepath.Join(stateDir, "ssh"))
	}
	return key, nil
}

// loadSeed makes the key if it is missing or damaged. Of several processes that find none, all use the same.
func loadSeed(path string) ([]byte, error) {
	seed, err := state.Read(path)
	if err == nil && len(seed) == ed25519.SeedSize {
		return []byte(seed), nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(path) // if it stays, the read below says what is wrong
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	fresh := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(fresh) // it never fails
	if err := state.WriteOnce(path, fresh); err != nil {
		return nil, err
	}
	seed, err = state.Read(path)
	if err == nil && len(seed) != ed25519.SeedSize {
		err = state.ErrDamaged
	}
	return []byte(seed), err
}

// keepKnown replaces the file whole, since another ssh may be reading it.
func keepKnown(path string, line []byte) error {
	if known, _ := os.ReadFile(path); bytes.Equal(known, line) {
		return nil
	}
	temp := filepath.Join(filepath.Dir(path), "tmp_"+rand.Text())
	defer os.Remove(temp)
	if err := os.WriteFile(temp, line, 0o600); err != nil {
		return err
	}
	return os.Rename(temp, path)
}
