package protocol

import "strings"

// Pod is what a cluster must know of a run beside its Sandbox, before there is a node to ask.
type Pod struct {
	// Closed says that the command may reach nothing, so the pod needs no network at all.
	Closed bool
	// Advisory lets the command run where nothing keeps it from going around the proxy.
	Advisory bool
	// Seconds is the command's timeout, or zero.
	Seconds int64
	// Mounts and Tools say that the run asks for folders of its node's, which a pod does not have.
	Mounts, Tools bool
	// Synced are the places inside of the folders of --sync.
	Synced []string
	// Services is nil in a run that has none. As a function, it is left out of what travels to a node.
	Services func() PodServices
	// GPUResource is set if the pod has asked the cluster for the run's GPUs, and is the name that it asked by.
	GPUResource string
}

// A pod has one volume, which the node's containers see whole, at PodDir.
// The command's container is shown the five folders that follow it.
const (
	PodDir = "/ferry"

	PodShown     = "shown" // read-only, at /.ferry
	PodWorkspace = PodWork + "/root"
	PodHome      = PodWork + "/home"
	PodApart     = PodWork + "/apart" // trees that are not in the workspace
	PodScratch   = "scratch"
	PodResolver  = PodShown + "/resolv.conf" // read-only, at /etc/resolv.conf

	// PodWork is the run's workspace, and PodState the node's state folder.
	PodWork  = "work"
	PodState = "state"

	// PodHomeInside is the command's $HOME.
	PodHomeInside = "/home/ferry"
	// PodApartInside is where PodApart is shown.
	PodApartInside = "/.ferry/apart"
	// ClaimDir is where the node's containers see the volume claim, if there is one.
	ClaimDir = "/claim"
	// ClaimState is the state folder on it.
	ClaimState = ClaimDir + "/ferry"
)

// InPodVolume returns the folder of the volume that holds a path inside, and the
// path's name there. Only at such a path can the node put something.
func InPodVolume(path string) (folder, name string, ok bool) {
	for inside, folder := range map[string]string{WorkspaceDir: PodWorkspace, "~": PodHome, PodHomeInside: PodHome, "/tmp": PodScratch} {
		if name, ok := strings.CutPrefix(path, inside+"/"); ok {
			return folder, name, true
		}
	}
	return "", "", false
}

// The parts that the node program plays in a pod. Each takes PodDir.
const (
	// FurnishVerb runs in the first container, which ends when it has.
	//
	//	→ Furnishing   (← Furnished   → bool)   ← Furnished   (→ tar   ← Furnished)   → bool, whether to go on
	FurnishVerb = "pod-furnish"
	// KeepVerb and InitVerb are process 1 of the node's container and the command's.
	KeepVerb = "pod-keep"
	InitVerb = "pod-init"
	// ServeVerb is the node at the end of a stream.
	ServeVerb = "pod-serve"
	// LeaveVerb comes before the pod is deleted.
	//
	//	→ Leave   ← Leaving, then if it says Logs, the log of stdout and of stderr
	LeaveVerb = "pod-leave"
)

// Furnishing sets up a pod.
type Furnishing struct {
	// Sum is the SHA-256 that the program must have.
	Sum   string
	Claim bool
	// Nest asks for a network namespace for commands. Seal offers, if the pod
	// cannot make one, a policy that cuts off the whole pod.
	Nest, Seal bool
	// Services says that the files of the pod's services follow, as a tar.
	Services bool
}

// Furnished answers a Furnishing.
type Furnished struct {
	// WantsPolicy takes up the offer. Home says whether it has made one, and another Furnished follows.
	WantsPolicy bool
	// Enclosed says that commands have no way around the proxy.
	Enclosed bool
	Fault    string
}

// Leave asks whether a pod may be deleted.
type Leave struct {
	Run string
	// Settled says that home has the result, or does not want it.
	Settled bool
}

// Leaving answers a Leave.
type Leaving struct {
	// Keep says that the pod is in use, or has work that is nowhere else.
	Keep bool
	Logs bool
}
