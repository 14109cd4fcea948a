//go:build linux

package gpu

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// The claim on a GPU is an abstract socket with its name, as that on a place is. See sys.ClaimName.
const claimPrefix = "@ferry-gpu-"

// ErrTaken says that the node has enough GPUs, but that other runs have too many of them.
var ErrTaken = errors.New("too few GPUs are free")

// A Claim keeps other runs from some GPUs, until its files are closed in every process that has them.
type Claim struct {
	Names []string
	Files []*os.File
}

// Close lets go of this process's part in the claim.
func (c Claim) Close() {
	for _, file := range c.Files {
		_ = file.Close() // a socket that was never used has nothing to lose
	}
}

// Status says which GPUs there are, and how many of them no run has.
func (inv Inventory) Status() protocol.GPUStatus {
	sockets, _ := os.ReadFile("/proc/net/unix")
	status := protocol.GPUStatus{Notices: inv.notices}
	for _, c := range inv.cards {
		status.Models = append(status.Models, c.model)
		if !strings.Contains(string(sockets), " "+claimPrefix+c.name+"\n") {
			status.Free++
		}
	}
	return status
}

// Check refuses a count that this node could not give even if it were idle.
func (inv Inventory) Check(wanted protocol.GPUCount) error {
	if len(inv.cards) >= max(int(wanted), 1) {
		return nil
	}
	text := "the node has no GPU"
	if len(inv.cards) > 0 {
		text = fmt.Sprintf("--gpu asks for %d GPUs, and the node has %d", wanted, len(inv.cards))
	}
	if len(inv.notices) > 0 {
		text += " that ferry can use: " + inv.notices[len(inv.notices)-1]
	}
	return fault.New(fault.NoNode, "%s", text).WithHint("`ferry nodes` lists each node's GPUs, and `ferry doctor` this machine's too")
}

// Claim takes all the GPUs that are wanted, or none.
//
// It opens each GPU, since a device cgroup, such as that of a batch system, may bar one whose file is there.
// Every run goes through the GPUs in the same order and gives up early, so of two that want the same ones, one succeeds.
func (inv Inventory) Claim(wanted protocol.GPUCount) (Claim, error) {
	if err := inv.Check(wanted); err != nil {
		return Claim{}, err
	}
	var claim Claim
	usable := inv
	needed := func() int {
		if wanted == protocol.AllGPUs {
			return len(usable.cards)
		}
		return int(wanted)
	}
	for i, c := range inv.cards {
		if lacking := needed() - len(claim.Files); lacking == 0 || lacking > len(inv.cards)-i {
			break
		}
		file, err := sys.ClaimName(claimPrefix + c.name)
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		} else if err != nil {
			claim.Close()
			return Claim{}, err
		}
		if err := Open(c.file); err != nil {
			_ = file.Close()
			usable.cards = slices.DeleteFunc(slices.Clone(usable.cards), func(other card) bool { return other.name == c.name })
			usable.notices = []string{err.Error()}
			continue
		}
		claim.Names = append(claim.Names, c.name)
		claim.Files = append(claim.Files, file)
	}
	err := usable.Check(wanted)
	if err == nil && len(claim.Files) < needed() {
		err = ErrTaken
	}
	if err != nil {
		claim.Close()
		return Claim{}, err
	}
	return claim, nil
}

// Open fails unless this process can use each of the device files.
func Open(devices ...string) error {
	for _, name := range devices {
		access := os.O_RDWR
		if isNamed(name, partPattern) {
			access = os.O_RDONLY // the driver lets nobody write to these
		}
		file, err := os.OpenFile(name, access, 0)
		if err != nil {
			return err
		}
		_ = file.Close() // nothing was written
	}
	return nil
}

// Grant returns what a sandbox needs for the GPUs with the Names of a Claim.
func (inv Inventory) Grant(names []string) (Grant, error) {
	grant := inv.shared
	for _, name := range names {
		i := slices.IndexFunc(inv.cards, func(c card) bool { return c.name == name })
		if i < 0 {
			return Grant{}, fault.New(fault.NoNode, "the GPU %s has gone from the node", name).WithHint("run it again")
		}
		grant = grant.with(inv.cards[i].grant)
	}
	if len(grant.Driver) > 0 {
		grant.libraries = LibraryDir
		grant.programs = ProgramDir
	}
	return grant, nil
}
