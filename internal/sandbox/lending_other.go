//go:build !linux

package sandbox

import "github.com/ferry/ferry/internal/protocol"

// Lent is empty, since there is no built-in sandbox.
func Lent(Config) ([]Loan, error) { return nil, nil }

// KeptFrom is empty, likewise.
func KeptFrom(Config) (protocol.Kept, error) { return protocol.Kept{}, nil }

// Kept is empty, likewise.
func (*Sandbox) Kept() protocol.Kept { return protocol.Kept{} }

// Hidden is empty, likewise.
func (*Sandbox) Hidden(string) []protocol.Note { return nil }
