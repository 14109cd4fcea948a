package kube

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/ferry/ferry/internal/protocol"
)

// GPUResourceName is the extended resource by which a pod asks for GPUs.
func (c Client) GPUResourceName() string { return cmp.Or(c.GPUResource, "nvidia.com/gpu") }

// withGPUs makes a pod's manifest ask for GPUs, for the command's container alone. No other container gets any.
func (c Client) withGPUs(pod object, count protocol.GPUCount) object {
	spec := pod["spec"].(object)
	if count != 0 {
		// Clusters keep other pods off their machines with GPUs by a taint of the resource's name.
		toleration := object{"key": c.GPUResourceName(), "operator": "Exists", "effect": "NoSchedule"}
		spec["tolerations"] = append(c.tolerations(), toleration)
	}
	for _, container := range slices.Concat(spec["initContainers"].([]object), spec["containers"].([]object)) {
		if container["name"] == commandContainer && count != 0 {
			container["resources"].(object)["limits"].(object)[c.GPUResourceName()] = strconv.Itoa(int(count))
			continue
		}
		// A CUDA image asks NVIDIA's runtime for every GPU of the machine, unless this says otherwise.
		env, _ := container["env"].([]object)
		container["env"] = append(env, object{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
	}
	return pod
}
