package runs

import (
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// Surroundings are what a run's sandbox was given beside its trees, so that a visit to its result can be given the same.
// They hold no secret: a setting that may have one is there only as a digest. They are zero for a run of the first release.
type Surroundings struct {
	// Salt goes into each digest.
	Salt    string
	Sandbox protocol.Sandbox
	Mounts  []protocol.Mount
	// Files are the places of --file.
	Files  []string
	Tools  []string
	NoLend bool
	// Net has the rules of --net, and Hosts those that the agent and the keys added.
	Net, Hosts []string
	Advisory   bool
	// Grants are the values of --key, and Keys lists all keys as VAR@HOST.
	Grants, Keys []string
	// MaxTokens is zero for no limit.
	MaxTokens int64
	// Variables names the command's variables, and Passed those of them that had the value that they had at home.
	Variables, Passed []string
	// Setup and Upstream are the digests of the set-up and of the upstream proxy.
	Setup, Upstream string
	// HasCheck says that a check follows the command. A visit has none.
	HasCheck bool
}

// Digest is "" for "".
func (s *Surroundings) Digest(setting string) string {
	if setting == "" {
		return ""
	}
	return state.Key(s.Salt, setting)
}
