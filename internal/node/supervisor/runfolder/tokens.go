//go:build linux

package runfolder

import (
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// Tokens is what a run's meter has said.
type Tokens struct {
	Usage *protocol.Usage
	Stop  protocol.TokenStop
}

// SaveTokens writes nothing for a run that has not talked to a model.
func (f Folder) SaveTokens(tokens Tokens) {
	if tokens != (Tokens{}) {
		_ = state.Save(f.Path("tokens"), &tokens, state.Disposable) // only a run that loses its supervisor needs them
	}
}

// SavedTokens returns the zero value if none were saved.
func (f Folder) SavedTokens() Tokens {
	tokens, err := state.Load[Tokens](f.Path("tokens"))
	if err != nil {
		return Tokens{}
	}
	return tokens
}
