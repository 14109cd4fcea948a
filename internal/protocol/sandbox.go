package protocol

// Sandbox says what is to contain a command.
type Sandbox struct {
	Kind, Image string
	// Entrypoint starts the image's entrypoint as a service.
	Entrypoint bool
	// AllowSudo, Direct and CapAdd loosen containment.
	AllowSudo, Direct bool
	CapAdd            []string
	// Limits that are zero do not apply.
	Memory int64
	CPUs   float64
	Pids   int
}

// SandboxInfo says what contains a command.
type SandboxInfo struct {
	Kind, Image string
	// Advisory says that nothing keeps the command from going around the proxy.
	Advisory bool
	// Loosened names the flags by which the user loosened containment.
	Loosened []string
}
