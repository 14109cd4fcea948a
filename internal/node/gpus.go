//go:build linux

package node

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/gpu"
)

// claimGPUs takes the GPUs that start asks for. In a pod it takes none, since the cluster has chosen them.
func claimGPUs(start *protocol.Start) (gpu.Claim, error) {
	box := start.Sandbox
	switch {
	case box.GPUs == 0 || start.Pod.GPUResource != "":
		return gpu.Claim{}, nil
	case box.Beside != nil:
		return gpu.Claim{}, fault.New(fault.Uncontained, "--gpu cannot be honoured, since the engine cannot see this machine's devices").
			WithHint("leave out --image, or add the engine's machine with `ferry nodes add`")
	case box.Kind == protocol.NoSandbox && box.GPUs != protocol.AllGPUs:
		return gpu.Claim{}, fault.New(fault.Uncontained, "with --sandbox none, the command cannot be kept from the other GPUs").
			WithHint("give --gpu all, or use a sandbox")
	}
	return gpu.Find().Claim(box.GPUs)
}

// probeGPUs looks for them only if the probe is about them.
func probeGPUs(asked *protocol.Probe) (protocol.GPUStatus, error) {
	switch {
	case asked.NeedsGPUs != 0:
		return protocol.GPUStatus{}, gpu.Find().Check(asked.NeedsGPUs)
	case asked.ListGPUs:
		return gpu.Find().Status(), nil
	}
	return protocol.GPUStatus{}, nil
}

// claims are a run's place on the node, and its GPUs.
type claims []io.Closer

// inheritClaims returns those that the supervisor of start was started with.
func inheritClaims(start *protocol.Start) (all claims) {
	for fd := claimFD + len(start.ClaimedGPUs); fd >= claimFD; fd-- {
		syscall.CloseOnExec(fd)
		all = append(all, os.NewFile(uintptr(fd), "claim"))
	}
	return all
}

func (all claims) Close() (err error) {
	for _, claim := range all {
		err = errors.Join(err, claim.Close())
	}
	return err
}
