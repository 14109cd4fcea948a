// Package docker is the part of --docker that runs inside a built-in sandbox. Its processes are ferry's own program in these roles:
//
//	Keep     holds the engine's socket, and starts the engine whenever a client calls and none is running
//	Boot     is process 1 of one such engine, and the parent of the node's dockerd
//	Runtime  stands in for runc, and fits each container to the sandbox before the real one starts it
//	HandOver gives the command the files of a container that had its user id
//
// Init starts the keeper in a user namespace below the sandbox's, whose root is the command's user. The kernel locks the mounts
// that such a namespace inherits, so its root cannot lift a mask or write to a read-only folder. That namespace owns the sandbox's
// network, which has no way out but the proxy. No protection depends on the code in this package: the command can take it over.
package docker

// These paths lie inside the sandbox.
const (
	// RunDir is writable, and has the engine's Socket and its log.
	RunDir  = "/run"
	Socket  = RunDir + "/docker.sock"
	logFile = RunDir + "/docker.log"
	// StoreDir has the images. Only the engine sees it, and CgroupDir.
	StoreDir  = "/var/lib/docker"
	CgroupDir = "/sys/fs/cgroup"
	// stateDir is empty whenever the engine starts.
	stateDir = RunDir + "/docker"
)

// TrustFile, in protocol.ShownDir, has the variables that name the proxy's certificates, a line each. It may be empty.
const TrustFile = "trust-variables"

// HostVariable leads clients to the engine.
const HostVariable = "DOCKER_HOST=unix://" + Socket

// OwnAddresses are those of the engine's networks, and the one that it names for a published port. They are a list as in no_proxy.
const OwnAddresses = "172.16.0.0/12,0.0.0.0"

// BridgeAddress is the sandbox's own on the engine's default network, and the name server of all containers.
const BridgeAddress = "172.17.0.1"
