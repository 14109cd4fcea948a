package control

import "time"

// InitName is init's argv[0].
const InitName = "ferry-init"

// These roles are init's argv[1]. With none, it builds the built-in sandbox.
const (
	// ServeRole answers requests in a built-in sandbox that is complete. Its arguments are the PATH, and the process id
	// of the keeper of its engine, or 0.
	ServeRole = "serve"
	// LaunchRole closes a spare descriptor and becomes the command that its arguments name.
	LaunchRole = "launch"
	// LeadRole leads the session of a command that has job control. Its arguments name the command.
	LeadRole = "lead"
	// JoinRole serves a sandbox that others have made. Its argument is the socket to connect to.
	JoinRole = "join"
	// DescendRole goes from root to a user, and then to the JoinRole. Its arguments are the socket, the user and its groups.
	DescendRole = "descend"
	// GiveBackRole gives files to a user. Its arguments are the user, the group and the folders.
	GiveBackRole = "give-back"
	// RelayRole passes the request for a container from a node to home. Its argument goes to RelayAddress.
	RelayRole = "courier"
	// KeepRole keeps the container of a node alive.
	KeepRole = "keep"
)

// A leader sends the signal's number whenever its command stops. Ferry sends it one of these to continue the command.
const (
	InForeground byte = iota
	InBackground
)

// These paths lie inside a sandbox.
const (
	// FerryDir holds ferry's own files, read-only.
	FerryDir = "/.ferry"
	// OwnEtc holds the files that are mounted over those of /etc.
	OwnEtc = FerryDir + "/etc"
	// NodeProfile is the node's /etc/profile, which ferry's own reads.
	NodeProfile = FerryDir + "/profile"
	// RootHome is root's home in an image.
	RootHome = "/root"
)

const (
	// Hostname is that of the built-in sandbox.
	Hostname = "ferry"
	// Marker tells a ferry inside that it is in a sandbox. It is the device name of FerryDir, or a file in it.
	Marker = "ferry-sandbox"
	// SignalBase plus a signal's number is the exit code of a command that was killed by it.
	SignalBase = 128
)

const (
	// PodSocketsFile lies in a pod's FerryDir, and has two random names: the socket at which init finds the node, and init's own.
	// They are abstract, and so belong to the pod's network, since under gVisor two containers do not share a socket's file.
	// The pod's services are on that network too. They cannot read the file, so they cannot take either name before its owner has it.
	PodSocketsFile = "sockets"
	// EnclosureFile lies in a pod's FerryDir, and says what keeps commands from the network.
	EnclosureFile = "enclosure"
	// NestedEnclosure in that file tells init to make a network namespace for them.
	NestedEnclosure = "nested"
)

// RelayTimeout is how long a node and its relay wait for each other.
const RelayTimeout = time.Minute

// RelayAddress returns the abstract socket on which the relay of that name listens.
func RelayAddress(name string) string { return "@ferry-courier-" + name }

// InitEnv returns init's environment, which keeps its threads few on a machine with many processors.
func InitEnv() []string { return []string{"GOMAXPROCS=2"} }
