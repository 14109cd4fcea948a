package protocol

import (
	"fmt"
	"strconv"

	"github.com/ferry/ferry/internal/fault"
)

// A GPUCount is how many GPUs a run has to itself. It is zero for none.
type GPUCount int

// AllGPUs stands for as many as the node has.
const AllGPUs GPUCount = -1

// String returns the value of --gpu.
func (n GPUCount) String() string {
	if n == AllGPUs {
		return "all"
	}
	return strconv.Itoa(int(n))
}

// OpenDevicesVerb has the node program, inside a sandbox, try to open each device file of a list that is joined like a PATH.
const OpenDevicesVerb = "open-devices"

// GPUStatus says which GPUs a node has. Each text comes from the node.
type GPUStatus struct {
	// Models has an entry for each GPU that a run could be given.
	Models []string
	// Free counts those that no run has.
	Free int
	// Notices say why further GPUs cannot be given, or what is amiss with their set-up.
	Notices []string
}

// Summary names the GPUs in a few words, such as "2 × NVIDIA L4, 1 free".
func (s GPUStatus) Summary() (text string) {
	counts := map[string]int{}
	for _, model := range s.Models {
		counts[model]++
	}
	for _, model := range s.Models {
		if counts[model] > 0 {
			text += fmt.Sprintf("%d × %.60s, ", counts[model], model)
		}
		delete(counts, model)
	}
	return fmt.Sprint(text, s.Free, " free")
}

// CheckGPUs refuses a node that has accepted s without its GPUs, as one does whose program does not know of them.
func (s Sandbox) CheckGPUs(given SandboxInfo) error {
	if s.GPUs != 0 && !given.HasGPUs {
		return fault.New(fault.NoNode, "its node program does not know --gpu, so the command would have no GPU").
			WithHint("if FERRY_NODE is set, point it to the ferry-node of this version")
	}
	return nil
}
