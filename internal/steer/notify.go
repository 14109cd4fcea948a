package steer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/alert"
	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/state"
)

// notifyLimit is how long the user's notify_command may take.
const notifyLimit = 30 * time.Second

func failureFile(stateDir string) string { return filepath.Join(stateDir, "notify-failed") }

// notify runs the user's notify_command as their config has it now. Nobody
// reads a companion's output, so a failure is kept for the next command that the user gives.
func notify(ctx context.Context, c *call.Call, notification alert.Notification) {
	cfg, err := c.UserConfig()
	if err == nil && cfg.NotifyCommand != "" {
		err = runCommand(ctx, cfg.NotifyCommand, notification, notifyLimit)
	}
	if err != nil && ctx.Err() == nil {
		line := fmt.Sprintf("notify_command failed (%v), so you were not told that %s", err, notification.Message)
		_ = state.Write(failureFile(c.Home.Dir), []byte(line), state.Disposable) // there is nobody else to tell
	}
}

// TakeFailure returns the last failure of notify_command that the user has not been told of, or "".
func TakeFailure(stateDir string) string {
	line, err := state.Read(failureFile(stateDir))
	if err == nil {
		_ = os.Remove(failureFile(stateDir)) // at worst it is told again
	}
	return line
}

// runCommand gives the notification on stdin alone, so nothing that a run has chosen reaches
// a shell. It starts in the home folder, where no landing has put a program for it to find.
func runCommand(ctx context.Context, command string, notification alert.Notification, limit time.Duration) error {
	input, err := json.Marshal(notification)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Dir = "/"
	if home, err := os.UserHomeDir(); err == nil && state.Exists(home) {
		cmd.Dir = home
	}
	var said lastWords
	cmd.Stdin = bytes.NewReader(append(input, '\n'))
	cmd.Stderr = &said
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// What the command leaves in the background may keep its stderr.
	cmd.WaitDelay = 200 * time.Millisecond
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("it was killed after %v", limit)
	case len(said) > 0:
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(said)))
	default:
		return err
	}
}

// lastWords keeps the end of what is written to it.
type lastWords []byte

func (w *lastWords) Write(p []byte) (int, error) {
	const kept = 300
	all := append(*w, p...)
	*w = all[max(0, len(all)-kept):]
	return len(p), nil
}
