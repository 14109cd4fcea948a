package control

// These roles of init serve --docker.
const (
	// DockerRole is a process of the sandbox's own engine. Its arguments go to docker.Main.
	DockerRole = "docker"
	// MappedRole waits for subordinate ids, and then becomes the node program. Its arguments are that program's.
	MappedRole = "mapped"
)
