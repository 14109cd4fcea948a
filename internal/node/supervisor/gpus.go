//go:build linux

package supervisor

import (
	"cmp"
	"io"
	"os"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/gpu"
)

// grantGPUs returns what the sandbox must show for the GPUs that the node has claimed. Without a sandbox, all is there already.
func grantGPUs(start *protocol.Start) (gpu.Grant, error) {
	if start.Pod.GPUResource != "" {
		return gpu.InPod(start.Pod.GPUResource), nil
	}
	if len(start.ClaimedGPUs) == 0 || start.Sandbox.Kind == protocol.NoSandbox {
		return gpu.Grant{}, nil
	}
	return gpu.Find().Grant(start.ClaimedGPUs)
}

// checkGPUs opens the devices from inside, as the command's user. Most programs that cannot do so go on without a GPU, and say nothing.
func (r *run) checkGPUs(live *liveSandbox) error {
	devices := r.gpus.NeededDevices()
	hint := "let every user of the node read and write that device, as with a udev rule"
	if r.request.Start.Pod.GPUResource != "" {
		hint = "the cluster may need `runtime_class = \"nvidia\"`, or another `user`, under [kubernetes] in the config"
	}
	if len(devices) == 0 {
		return nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	process, err := live.box.Run(sandbox.Command{
		Args: []string{protocol.Program, protocol.OpenDevicesVerb, strings.Join(devices, ":")}, Stderr: writer, WithoutService: true,
	})
	_ = writer.Close()
	if err != nil {
		return err
	}
	complaint, _ := io.ReadAll(io.LimitReader(reader, 1<<10))
	if code, err := process.Wait(); err != nil || code == 0 {
		return err
	}
	cause := strings.TrimSpace(strings.TrimPrefix(string(complaint), protocol.NodeName+": "))
	return fault.New(fault.Uncontained, "the command could not use its GPU, and was not started: %s", cmp.Or(cause, "the check failed")).
		WithHint("%s", hint)
}
