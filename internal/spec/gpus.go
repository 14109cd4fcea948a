package spec

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/protocol"
)

// gpuChoosers are the variables that hide some of a machine's GPUs from a program.
var gpuChoosers = []string{"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}

// WithoutForeignGPUs leaves out of env, whose entries are NAME=VALUE or NAME, each choice of GPUs that was made for another machine.
// A sandbox's GPUs count from 0, and a program that is told to use one which is not there uses the processor. It tells the user.
func WithoutForeignGPUs(c *call.Call, env []string, count protocol.GPUCount) []string {
	if count == 0 {
		return env
	}
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, value, hasValue := strings.Cut(variable, "=")
		if !slices.Contains(gpuChoosers, name) || hasValue && fitsGPUs(value, count) {
			return false
		}
		if _, isSet := os.LookupEnv(name); hasValue || isSet {
			c.Notice("%s is left out, since the sandbox has only its own GPUs, which count from 0", name)
		}
		return true
	})
}

// fitsGPUs reports whether a list names only GPUs that the sandbox has. With all of a node's, it has them as the node does.
func fitsGPUs(list string, count protocol.GPUCount) bool {
	return list == "" || count == protocol.AllGPUs || !slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
		index, err := strconv.Atoi(strings.TrimSpace(entry))
		return err != nil || index >= int(count)
	})
}

// withGPUChoice is WithoutForeignGPUs for a run. It also says so if the user's shell has a choice, which the run does not follow.
func withGPUChoice(c *call.Call, env []string, count protocol.GPUCount) []string {
	for _, name := range gpuChoosers {
		isGiven := slices.ContainsFunc(env, func(variable string) bool { return nameOf(variable) == name })
		if _, isSet := os.LookupEnv(name); count != 0 && isSet && !isGiven {
			c.Notice("your %s does not count, since ferry chooses the sandbox's GPUs among those that no other run has", name)
		}
	}
	return WithoutForeignGPUs(c, env, count)
}
