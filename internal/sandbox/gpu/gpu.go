// Package gpu finds a node's GPUs and their driver, and gives each GPU to one run at a time.
//
// It reads the node's CDI specs, or else looks where NVIDIA's, WSL's and AMD's drivers put their files. It calls no vendor's library
// and runs no hook. A [Grant] is a plain list of files, so every kind of sandbox can show it, and an engine needs no toolkit.
package gpu

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// The folders inside that have the driver's libraries, by the names that the loader asks for, and its programs.
const (
	LibraryDir = "/.ferry/gpu/lib"
	ProgramDir = "/.ferry/gpu/bin"
)

// SysFolders are where a driver's libraries read which modules are loaded, and how the GPUs are connected.
// CUDA does not start without them.
var SysFolders = []string{"/sys/bus", "/sys/class", "/sys/dev", "/sys/devices", "/sys/module"}

// A File is the node's Source, to be shown at Target.
type File struct{ Source, Target string }

// A Grant is what a sandbox must show for its commands to use some GPUs. The zero value grants nothing.
type Grant struct {
	Devices []File
	// Groups are those through which alone some of the Devices can be opened. Root's is never among them.
	Groups []int
	// Driver has the files for LibraryDir and ProgramDir.
	Driver []File
	// System has the driver's other files, at the paths where programs expect them. Only an image lacks those.
	System []File
	// Env has the variables that a CDI spec sets.
	Env []string
	// libraries and programs are the folders inside that have the driver's, if it has any.
	libraries, programs string
}

// InPod returns what a cluster has put in a container that asked for GPUs by that resource, as far as ferry knows.
func InPod(resource string) Grant {
	switch domain, _, _ := strings.Cut(resource, "/"); domain {
	case "nvidia.com":
		// GKE mounts the driver in these folders, and tells no loader of them.
		return Grant{Devices: []File{{Target: control}}, libraries: "/usr/local/nvidia/lib64", programs: "/usr/local/nvidia/bin"}
	case "amd.com":
		return Grant{Devices: []File{{Target: "/dev/kfd"}}}
	}
	return Grant{}
}

// control is the device that all of NVIDIA's GPUs share.
const control = "/dev/nvidiactl"

// These match the names of the device files of one of NVIDIA's GPUs, and of a part that MIG has made of one.
const wholePattern, partPattern = "nvidia[0-9]*", "nvidia-cap[0-9]*"

func isNamed(file string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, path.Base(file)) // the patterns are fixed, and well formed
		return matches
	})
}

// NeededDevices returns the paths inside without which a program cannot compute.
// NVIDIA's specs also name the devices for graphics, which most users of a server may not open.
func (g Grant) NeededDevices() (needed []string) {
	isNVIDIA := slices.ContainsFunc(g.Devices, func(f File) bool { return f.Target == control })
	for _, device := range g.Devices {
		if !isNVIDIA || isNamed(device.Target, "nvidiactl", "nvidia-uvm", "nvmap", wholePattern, partPattern) {
			needed = append(needed, device.Target)
		}
	}
	return needed
}

func (g Grant) with(more Grant) Grant {
	return Grant{
		Devices: union(g.Devices, more.Devices), Groups: union(g.Groups, more.Groups),
		Driver: union(g.Driver, more.Driver), System: union(g.System, more.System), Env: union(g.Env, more.Env),
	}
}

func union[T comparable](list, more []T) []T {
	list = slices.Clone(list)
	for _, each := range more {
		if !slices.Contains(list, each) {
			list = append(list, each)
		}
	}
	return list
}

// ImageFiles returns what an image needs beside Driver. The libraries also go where a loader looks unasked, since
// a program that starts another may not pass LD_LIBRARY_PATH on, and that other would then find no GPU.
func (g Grant) ImageFiles() []File {
	files := slices.Clone(g.System)
	usual := map[string][]string{LibraryDir: {"/usr/lib", "/usr/lib64"}, ProgramDir: {"/usr/bin"}}
	for _, file := range g.Driver {
		for _, folder := range usual[path.Dir(file.Target)] {
			target := path.Join(folder, path.Base(file.Target))
			if !slices.ContainsFunc(files, func(f File) bool { return f.Target == target }) {
				files = append(files, File{file.Source, target})
			}
		}
	}
	return files
}

// Environment returns a command's variables with the driver's folders on the search paths, whatever the user has set those to.
func (g Grant) Environment(env []string) []string {
	env = slices.Concat(g.Env, env)
	if g.libraries == "" {
		return env
	}
	return append(env, extended(env, "LD_LIBRARY_PATH", g.libraries), extended(env, "PATH", g.programs))
}

// extended puts folder last on a search path, so that a newer CUDA which the user has put there counts. But it comes before
// the stubs of CUDA's toolkit, which are only for linking, and find no GPU.
func extended(env []string, name, folder string) string {
	var entries []string
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			entries = filepath.SplitList(value)
		}
	}
	at := slices.IndexFunc(entries, func(entry string) bool { return path.Base(entry) == "stubs" })
	if at < 0 {
		at = len(entries)
	}
	return name + "=" + strings.Join(slices.Insert(entries, at, folder), ":")
}
