//go:build linux

package container

import (
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/sandbox"
)

// devices returns those of the run's GPUs, for which the engine also opens the container's device cgroup.
func (b *backend) devices() (devices []engine.Mount) {
	for _, file := range b.gpus.Devices {
		devices = append(devices, engine.Mount{Source: file.Source, Target: file.Target})
	}
	return devices
}

// driverBinds put the driver's files among the image's.
func (b *backend) driverBinds() (binds []sandbox.Bind) {
	for _, file := range b.gpus.ImageFiles() {
		binds = append(binds, sandbox.Bind{Source: file.Source, Target: file.Target})
	}
	return binds
}

// deviceGroups returns none for a rootless engine, in whose containers a number stands for another group than on the node.
func (b *backend) deviceGroups() []int {
	if b.engine == nil || b.engine.Rootless {
		return nil
	}
	return b.gpus.Groups
}
