//go:build linux

package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

const (
	// binDir comes first in the engine's PATH, and has the runc that leads to Runtime.
	binDir       = stateDir + "/bin"
	settingsFile = stateDir + "/daemon.json"
	// nodeSettingsDir has the settings of the node's own Docker.
	nodeSettingsDir = "/etc/docker"
)

// Boot runs dockerd, and exits as that does.
func Boot() error {
	if err := mountOwnFolders(); err != nil {
		return err
	}
	if err := writeOwnFiles(); err != nil {
		return err
	}
	env := append(trustVariables(), "PATH="+binDir+":"+sys.SystemPath, "HOME="+stateDir, "XDG_RUNTIME_DIR="+stateDir, "LISTEN_FDS=1")
	// The engine takes a socket only with its own process id, which a shell knows before it becomes the engine.
	// It sees by itself that it is in a user namespace. With --rootless, current ones start only below RootlessKit.
	args := []string{"sh", "-c", "LISTEN_PID=$$ exec dockerd --log-level warn --config-file " + settingsFile}
	engine, err := syscall.ForkExec("/bin/sh", args, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2, ListenerFD}})
	if err != nil {
		return err
	}
	// The processes that look after containers fall to process 1.
	for {
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, 0, nil); pid == engine {
			os.Exit(max(status.ExitStatus(), 0))
		}
	}
}

func mountOwnFolders() error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	if err := unix.Mount("proc", "/proc", "proc", flags|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	if err := coverKeys(); err != nil {
		return err
	}
	empty := []string{stateDir, RunDir + "/containerd"}
	// The engine looks there for each registry's certificates, and gives up if it may not.
	if unix.Access(nodeSettingsDir, unix.R_OK|unix.X_OK) == unix.EACCES {
		empty = append(empty, nodeSettingsDir)
	}
	for _, folder := range empty {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
		if err := unix.Mount("tmpfs", folder, "tmpfs", flags, "mode=755"); err != nil {
			return fmt.Errorf("mounting %s: %w", folder, err)
		}
	}
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

// mirrors are the part of the node's own settings that says where images come from.
type mirrors struct {
	Mirrors  []string `json:"registry-mirrors,omitempty"`
	Insecure []string `json:"insecure-registries,omitempty"`
}

// settings are those of a daemon.json.
type settings struct {
	mirrors
	Hosts     []string `json:"hosts"`
	Store     string   `json:"data-root"`
	Driver    string   `json:"storage-driver"`
	State     string   `json:"exec-root"`
	PidFile   string   `json:"pidfile"`
	Bridge    string   `json:"bip"`
	DNS       []string `json:"dns"`
	CgroupsIn string   `json:"default-cgroupns-mode"`
	KeyFile   string   `json:"deprecated-key-path,omitempty"`
}

func writeOwnFiles() error {
	own := settings{
		Hosts: []string{"fd://"}, Store: StoreDir, Driver: storageDriver, State: stateDir, PidFile: stateDir + "/pid",
		Bridge: BridgeAddress + "/16", DNS: []string{BridgeAddress}, CgroupsIn: "host",
	}
	if nodes, err := os.ReadFile(nodeSettingsDir + "/daemon.json"); err == nil {
		_ = json.Unmarshal(nodes, &own.mirrors) // the node's own engine would not start with such a file either
	}
	// Version 20 writes a key to /etc unless it has this setting, and later ones refuse the setting.
	if version, _ := exec.Command("dockerd", "--version").Output(); strings.HasPrefix(string(version), "Docker version 20.") {
		own.KeyFile = stateDir + "/key.json"
	}
	text, _ := json.Marshal(own) // it has only texts
	if err := os.Mkdir(binDir, 0o755); err != nil {
		return err
	}
	program := binDir + "/" + control.InitName
	script := fmt.Sprintf("#!/bin/sh\nexec %s %s %s \"$@\"\n", program, control.DockerRole, runtimeStep)
	return errors.Join(
		os.WriteFile(settingsFile, text, 0o644),
		os.Symlink(protocol.Program, program),
		os.WriteFile(binDir+"/runc", []byte(script), 0o755),
	)
}

// trustVariables returns those of TrustFile.
func trustVariables() []string {
	text, _ := os.ReadFile(protocol.ShownDir + "/" + TrustFile) // without it there is nothing more to trust
	return strings.Fields(string(text))
}
