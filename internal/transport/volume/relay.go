package volume

import (
	"context"
	"crypto/rand"
	"encoding/gob"
	"io"
	"os"
	"syscall"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/protocol"
)

// The node program has no access to the engine, so home starts each run's
// container for it. Home runs a relay in the node's container. The node program
// sends its request for a container to the relay, which prints it for home, and
// home writes the error back if the container does not start.

// relayRole is the argument that makes the node program a relay.
const relayRole = "courier"

// withImage adds to start what the node program would have asked the engine, and the name of the relay's socket.
func withImage(ctx context.Context, v *engine.Volume, start protocol.Start) (*protocol.Start, error) {
	image, err := v.Resolve(ctx, start.Sandbox)
	if err == nil {
		err = v.Require(ctx, start.Sandbox.ServiceImages)
	}
	if err != nil {
		return nil, err
	}
	start.Sandbox.Kind = v.Kind
	start.Sandbox.Beside = &protocol.Beside{Image: *image, UID: os.Getuid(), GID: os.Getgid(), Courier: rand.Text()}
	return &start, nil
}

// startRelays waits in the background for the node's requests, and starts the containers. stop ends the wait.
func (c *container) startRelays(v *engine.Volume, start *protocol.Start) (stop func(), err error) {
	ctx := context.Background()
	connected, stopOwn := context.WithCancel(ctx)
	stopCourier, err := startRelay(v, start.Sandbox.Beside.Courier, func(requests io.Reader, answer io.Writer) {
		if err := startRequested(ctx, v, start, requests); err != nil {
			_, _ = io.WriteString(answer, err.Error())
		} else if stop := c.serveLasting(v, start.Run); stop != nil {
			context.AfterFunc(connected, stop)
		}
	})
	if err != nil {
		stopOwn()
		return nil, err
	}
	context.AfterFunc(connected, stopCourier)
	if len(start.Sandbox.Services) == 0 {
		return stopOwn, nil
	}
	stopServices, err := startRelay(v, start.Sandbox.Beside.ServiceCourier(), func(requests io.Reader, answer io.Writer) {
		startServices(ctx, v, start, requests, answer)
	})
	if err != nil {
		stopOwn()
		return nil, err
	}
	return func() {
		stopOwn()
		stopServices()
	}, nil
}

// startRelay runs the relay of that name, and has serve answer its one request.
func startRelay(v *engine.Volume, name string, serve func(requests io.Reader, answer io.Writer)) (stop func(), err error) {
	relay := v.Command(context.Background(), "exec", "--interactive", v.Container, engine.NodeInitPath, relayRole, name)
	relay.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	answer, err := relay.StdinPipe()
	if err != nil {
		return nil, err
	}
	requests, err := relay.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := relay.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer relay.Wait() //nolint:errcheck // if it fails, the node reports that no relay came
		defer answer.Close()
		serve(requests, answer)
	}()
	return func() { _ = answer.Close() }, nil
}

// startRequested starts the container that the node asks for. It is no error if the node asks for none.
func startRequested(ctx context.Context, v *engine.Volume, start *protocol.Start, requests io.Reader) error {
	// The engine is asked first, while the node is still receiving the files.
	point, err := v.MountPoint(ctx)
	container := engine.Container{Run: start.Run, Image: start.Sandbox.Beside.Image.ID, Spec: start.Sandbox}
	if gob.NewDecoder(io.LimitReader(requests, protocol.MaxSmall)).Decode(&container.ContainerRequest) != nil {
		return nil //nolint:nilerr // the relay ended without a request
	}
	if err != nil {
		return err
	}
	if err := engine.Locate(container.Mounts, point); err != nil {
		return err
	}
	return v.Start(ctx, container)
}
