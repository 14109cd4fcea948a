package protocol

// Network says what a command may reach. It holds keys, so it is never stored.
type Network struct{ Rules []string }

// Tunnels is what home remembers of a run's network, for each time it attaches.
type Tunnels struct{ Forward []string }

// NetworkReport says what became of a command's requests.
type NetworkReport struct {
	Blocked []string
}
