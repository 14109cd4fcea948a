//go:build linux

package sandbox

import "github.com/ferry/ferry/internal/protocol"

// choosePod reports whether this node runs in a pod, which is then the sandbox.
func choosePod(protocol.Sandbox, string) (*Maker, bool, error) { return nil, false, nil }
