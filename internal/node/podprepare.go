//go:build linux

package node

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/node/agentstore"
	"github.com/ferry/ferry/internal/node/store"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/backend/pod"
	"github.com/ferry/ferry/internal/sandbox/pid1"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/wire"
)

const (
	// dialTimeout is how long a service in the cluster has to accept a connection.
	dialTimeout = time.Second
	// A network plugin gets policyTries pauses of policyPause to enforce a new policy.
	policyTries, policyPause = 60, 100 * time.Millisecond
)

// preparePod runs in a pod's first container, before anything of the user's
// does. It finds out what can keep commands from the network, prepares the
// volume at dir, and ends the container, which starts the others.
func preparePod(dir string) error {
	syscall.Umask(0o022)
	home, err := greetHome()
	if err != nil {
		return err
	}
	asked, err := wire.Receive[protocol.Furnishing](home, protocol.MaxSmall)
	if err != nil {
		return err
	}
	enclosure, err := enclose(home, asked)
	if err != nil {
		return err
	}
	done := protocol.Furnished{Enclosed: enclosure != pod.Open}
	if err := prepareVolume(dir, asked, enclosure); err != nil {
		done.Fault = err.Error()
	}
	if err := wire.Send(home, done); err != nil {
		return err
	}
	if asked.Services {
		if err := receiveServiceFiles(home); err != nil {
			return err
		}
	}
	if goOn, err := wire.Receive[bool](home, protocol.MaxSmall); err != nil || !goOn {
		return err
	}
	return syscall.Kill(1, syscall.SIGUSR1)
}

// enclose believes in a policy only if what could be reached before it cannot be after.
func enclose(home *wire.Channel, asked protocol.Furnishing) (pod.Enclosure, error) {
	if asked.Nest && pid1.CanNest() {
		return pod.Nested, nil
	}
	if !asked.Seal {
		return pod.Open, nil
	}
	services := reachable(clusterServices())
	if len(services) == 0 {
		return pod.Open, nil
	}
	if err := wire.Send(home, protocol.Furnished{WantsPolicy: true}); err != nil {
		return pod.Open, err
	}
	made, err := wire.Receive[bool](home, protocol.MaxSmall)
	for try, cutOff := 0, false; made && (try < policyTries || cutOff); try++ {
		// Twice in a row, since one connection can fail by chance.
		wasCutOff := cutOff
		if cutOff = len(reachable(services)) == 0; cutOff && wasCutOff {
			return pod.Sealed, nil
		}
		time.Sleep(policyPause)
	}
	return pod.Open, err
}

// clusterServices are the two that every pod is told of: the API server, and its name server.
func clusterServices() (addresses []string) {
	add := func(host, port string) {
		if address, err := netip.ParseAddr(host); err == nil && !address.IsLoopback() {
			addresses = append(addresses, net.JoinHostPort(host, port))
		}
	}
	add(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	resolver, _ := os.ReadFile("/etc/resolv.conf")
	for line := range strings.Lines(string(resolver)) {
		if host, ok := strings.CutPrefix(line, "nameserver"); ok {
			add(strings.TrimSpace(host), "53")
		}
	}
	return addresses
}

// reachable returns the addresses that accept a connection. Nothing is sent on it.
func reachable(addresses []string) []string {
	reached := make([]string, len(addresses))
	var dialing sync.WaitGroup
	for i, address := range addresses {
		dialing.Go(func() {
			if conn, err := net.DialTimeout("tcp", address, dialTimeout); err == nil {
				reached[i] = address
				_ = conn.Close()
			}
		})
	}
	dialing.Wait()
	return slices.DeleteFunc(reached, func(address string) bool { return address == "" })
}

func prepareVolume(dir string, asked protocol.Furnishing, enclosure pod.Enclosure) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	content, err := os.ReadFile(program)
	if found := sha256.Sum256(content); err != nil || hex.EncodeToString(found[:]) != asked.Sum {
		return errors.Join(errors.New("ferry's program arrived damaged"), err, os.Remove(program))
	}
	stateDir := filepath.Join(dir, protocol.PodState)
	nodeDir := filepath.Join(stateDir, "node")
	if err := errors.Join(pod.PrepareVolume(dir, program, enclosure), state.Open(stateDir), os.Mkdir(nodeDir, 0o700)); err != nil {
		return err
	}
	if !asked.Claim {
		return nil
	}
	if err := useClaim(stateDir, program, asked.Sum); err != nil {
		return fmt.Errorf("the volume claim cannot be used by the user %d: %w", os.Geteuid(), err)
	}
	return nil
}

// useClaim puts on the claim what later pods can use: the stores, supplied agents, this program,
// and the time of the last clean-up.
func useClaim(stateDir, program, sum string) error {
	if err := state.Open(protocol.ClaimState); err != nil {
		return err
	}
	lasting, nodeDir := filepath.Join(protocol.ClaimState, "node"), filepath.Join(stateDir, "node")
	kept := filepath.Join(protocol.ClaimState, protocol.ProgramsDir, protocol.ProgramPrefix+sum)
	if program != kept {
		if err := pod.Duplicate(program, kept); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Chtimes(kept, time.Time{}, time.Now()), // or clean-up would take it for an old build
		os.MkdirAll(store.Root(lasting), 0o700),
		os.Symlink(store.Root(lasting), store.Root(nodeDir)),
		os.MkdirAll(agentstore.Root(lasting), 0o700),
		os.Symlink(agentstore.Root(lasting), agentstore.Root(nodeDir)),
		os.Symlink(filepath.Join(lasting, "collected"), filepath.Join(nodeDir, "collected")),
		os.Symlink(filepath.Dir(kept), filepath.Join(stateDir, protocol.ProgramsDir)),
	)
}
