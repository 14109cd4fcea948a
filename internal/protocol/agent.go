package protocol

// Agent is what an agent needs in its private home.
type Agent struct{ Profile string }

// AgentRecord is what home remembers of a run's agent. It holds no secret.
type AgentRecord struct {
	Profile string
}
