//go:build linux

package services

import (
	"context"
	"time"

	"github.com/ferry/ferry/internal/sandbox/backend/container"
)

// JoinInPod is Start for the services of a pod, which are ready by now, and listen on the sandbox's own loopback.
// It only has the proxy know their names, and opens the ports that are published under another number.
func JoinInPod(config Config) (*Group, error) {
	g := &Group{config: config}
	g.alive, g.end = context.WithCancel(context.Background())
	for _, spec := range config.List {
		s := &service{Service: spec, box: container.ServiceBox{Sandbox: config.Sandbox}, began: time.Now()}
		for _, name := range s.Names {
			config.Gateway.Name(name, s.dial)
		}
		for _, port := range s.Ports {
			if port.Published == port.Target {
				continue
			}
			if err := g.publish(s, port); err != nil {
				g.Close()
				return nil, errCannotPublish(s, port, err)
			}
		}
	}
	return g, nil
}
