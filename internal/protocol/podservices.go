package protocol

import "archive/tar"

// PodServices is what home needs to make a run's services further containers of its pod. It never leaves home.
type PodServices struct {
	Services
	// Built has the images of those that have a build.
	Built []string
	// Secrets has those of the variables that the user has passed which look like secrets.
	Secrets []PassedSecret
	// Copy writes what the snapshots have at the Source of a WorkspacePath to archive, under name.
	Copy func(archive *tar.Writer, source, name string) error
}

// A PassedSecret is the secret part of a variable's value.
type PassedSecret struct{ Variable, Text string }

// FurtherContainers returns the run's services. There are none until the snapshots have been taken.
func (p Pod) FurtherContainers() PodServices {
	if p.Services == nil {
		return PodServices{}
	}
	return p.Services()
}

// PodServicesDir is where a pod's first container sees the volume with the services' files. The node's container does not have it.
const PodServicesDir = "/ferry-services"
