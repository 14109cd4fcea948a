//go:build !linux

package lending

import (
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

// Loans is empty, since only Linux has the built-in sandbox.
func Loans(sandbox.Config) ([]Loan, error) { return nil, nil }

// KeptFrom is empty, since nothing is lent.
func KeptFrom(sandbox.Config) (protocol.Kept, error) { return protocol.Kept{}, nil }
