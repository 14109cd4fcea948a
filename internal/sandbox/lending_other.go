//go:build !linux

package sandbox

import "github.com/ferry/ferry/internal/protocol"

// Lent is empty, since there is no built-in sandbox.
func Lent(Config) ([]Loan, error) { return nil, nil }

// Hidden is empty, likewise.
func (*Sandbox) Hidden(string) []protocol.Note { return nil }
