package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// A Mount shows a file or folder of the engine's machine at Target.
type Mount struct {
	Source, Target string
	Writable       bool
}

// option writes m for --mount, which reads it as a line of CSV.
func (m Mount) option() string {
	fields := append(m.sourceFields(), "target="+m.Target)
	if !m.Writable {
		fields = append(fields, "readonly")
	}
	for i, field := range fields {
		if strings.ContainsAny(field, ",\"\r\n") {
			fields[i] = `"` + strings.ReplaceAll(field, `"`, `""`) + `"`
		}
	}
	return strings.Join(fields, ",")
}

// A ContainerRequest is what only the node knows of a run's container.
type ContainerRequest struct {
	Mounts []Mount
	// Socket is the name of the socket that init connects to, in the folder of InitPath.
	Socket string
	// UID, GID and Groups are the command's, inside.
	UID, GID int
	Groups   []int
	// Steward starts init as root, with what it takes to start commands as that user.
	Steward bool
	// NetAdmin gives init the right to change the network. It then starts as root, and becomes that user unless it is a Steward.
	NetAdmin bool
	// Lasts keeps the container when it has stopped.
	Lasts bool
}

// A Container is the sandbox of one run.
type Container struct {
	ContainerRequest
	Run, Image string
	Spec       protocol.Sandbox
	// KeepUser has rootless Podman show its own user as the command's.
	KeepUser bool
	// Devices are device files of the engine's machine.
	Devices []Mount
}

// Places in a Container.
const (
	InitPath = "/.ferry/ferry-init"
	hostname = "ferry"
)

// rootInitCaps let init change user, signal commands and give files back.
var rootInitCaps = []string{"SETUID", "SETGID", "SETPCAP", "KILL", "CHOWN", "DAC_OVERRIDE"}

// netAdminCaps let init change the network, and give up all else.
var netAdminCaps = []string{"NET_ADMIN", "SETUID", "SETGID", "SETPCAP"}

// RunArgs returns the container's name, and the arguments that start it with
// more options. Unless it Lasts, it removes itself when its init ends.
func (e *Engine) RunArgs(c Container, more ...string) (name string, args []string, err error) {
	labels, err := e.labels(c.Run)
	name = e.newName(c.Run)
	args = slices.Concat([]string{
		"run", "--name", name, "--hostname", hostname, "--add-host", hostname + ":127.0.1.1", "--shm-size", c.sharedMemory(),
		"--no-healthcheck", "--stop-signal", "KILL", "--workdir", "/", "--entrypoint", InitPath,
	}, more, labels, e.commonOptions(), e.privileges(c), limits(c.Spec))
	if c.Lasts {
		args = append(args, "--rm=false")
	}
	if c.Spec.Runtime != "" {
		args = append(args, "--runtime", c.Spec.Runtime)
	}
	for _, device := range c.Devices {
		args = append(args, "--device", device.Source+":"+device.Target+":rw")
	}
	for _, m := range c.Mounts {
		args = append(args, "--mount", m.option())
	}
	return name, slices.Concat(args, []string{c.Image}, c.initArgs()), err
}

// sharedMemory returns the size of /dev/shm. Programs that use a GPU pass their data through it, so there only the memory limits it.
func (c Container) sharedMemory() string {
	if len(c.Devices) > 0 {
		return "1024g"
	}
	return "1g"
}

// initArgs name one of init's roles.
func (c Container) initArgs() []string {
	socket := path.Dir(InitPath) + "/" + c.Socket
	if c.Steward || !c.NetAdmin {
		return []string{"join", socket}
	}
	args := []string{"descend", socket}
	for _, id := range append([]int{c.UID, c.GID}, c.Groups...) {
		args = append(args, strconv.Itoa(id))
	}
	return args
}

// commonOptions undo whatever an engine's config may add to a container.
func (e *Engine) commonOptions() []string {
	options := []string{"--rm", "--pull", "never", "--init=false", "--log-driver", "none", "--ipc", "private", "--cap-drop", "ALL"}
	// Where NVIDIA's runtime is the default, a CUDA image would ask it for every GPU, also those of other runs.
	options = append(options, "--env", "NVIDIA_VISIBLE_DEVICES=void")
	if e.Podman {
		options = append(options, "--pid", "private", "--uts", "private", "--systemd", "false", "--http-proxy=false")
	}
	if e.SELinux {
		// Its labels would bar the socket to init, and relabelling changes the node's files.
		options = append(options, "--security-opt", "label=disable")
	}
	return options
}

// privileges returns the options for the container's user, capabilities and network.
func (e *Engine) privileges(c Container) (options []string) {
	user := fmt.Sprintf("%d:%d", c.UID, c.GID)
	caps := c.Spec.CapAdd
	if c.Steward {
		user = "0:0"
		caps = slices.Concat(caps, rootInitCaps)
	}
	if c.NetAdmin && !c.Spec.Direct {
		user = "0:0"
		caps = slices.Concat(caps, netAdminCaps)
		options = append(options, "--sysctl", "net.ipv4.ip_unprivileged_port_start=0") // the node listens on port 53
	}
	// With a user of the caller's choice, the caller may later ask for root.
	if c.Spec.AllowSudo || c.Spec.User != "" {
		caps = slices.Concat(caps, protocol.RootCapabilities)
	}
	if !c.Spec.AllowSudo {
		options = append(options, "--security-opt", "no-new-privileges")
	}
	if !c.Spec.Direct {
		options = append(options, "--network", "none")
	}
	options = append(options, "--user", user)
	for _, gid := range c.Groups {
		options = append(options, "--group-add", strconv.Itoa(gid))
	}
	for _, capability := range slices.Compact(slices.Sorted(slices.Values(caps))) {
		options = append(options, "--cap-add", capability)
	}
	if c.KeepUser && e.MapsUser {
		options = append(options, "--userns", fmt.Sprintf("keep-id:uid=%d,gid=%d", c.UID, c.GID))
	} else if c.KeepUser {
		options = append(options, "--userns", "keep-id")
	}
	return options
}

func limits(spec protocol.Sandbox) (options []string) {
	if bytes := strconv.FormatInt(spec.Memory, 10); spec.Memory > 0 {
		options = append(options, "--memory", bytes, "--memory-swap", bytes)
	}
	if spec.CPUs > 0 {
		// Unlike --cpus, these are not refused for being more than the machine has.
		options = append(options, "--cpu-period", strconv.Itoa(protocol.CPUPeriod), "--cpu-quota", strconv.Itoa(spec.CPUQuota()))
	}
	if spec.Pids > 0 {
		options = append(options, "--pids-limit", strconv.Itoa(spec.Pids))
	}
	return options
}

// The labels on all that ferry makes. runLabel has a run's id, or one of the two words.
const (
	ownerLabel = "ferry.owner"
	runLabel   = "ferry.run"

	// surveyRun marks a container that is made only to look into its image, and nodeRun that of a Volume's node.
	surveyRun = "survey"
	nodeRun   = "node"
)

func (e *Engine) labels(run string) ([]string, error) {
	owner, err := e.Owner()
	return []string{"--label", ownerLabel + "=" + owner, "--label", runLabel + "=" + run}, err
}

// place says which node a container is for: this machine's or a Volume's. One
// engine may serve both, and neither knows the other's runs.
func (e *Engine) place() string {
	if e.onVolume {
		return "volume"
	}
	return "host"
}

// newName ends in some randomness, since an earlier try at a run may not have gone yet.
func (e *Engine) newName(run string) string {
	return fmt.Sprintf("ferry-%s-%s-%s", run, e.place(), strings.ToLower(rand.Text()[:6]))
}

// parseName reverses newName.
func parseName(name string) (run, place string) {
	if words := strings.Split(name, "-"); len(words) == 4 && words[0] == "ferry" {
		return words[1], words[2]
	}
	return "", ""
}

// Remove kills and removes containers. It is no error if they have gone, or are going.
func (e *Engine) Remove(ctx context.Context, names ...string) error {
	args := []string{"rm", "--force", "--volumes"}
	if e.Podman {
		args = append(args, "--ignore")
	}
	_, err := e.Call(ctx, append(args, names...)...)
	if isGoing(err) {
		return nil
	}
	return err
}

// isGoing reports whether a call failed because its container has gone, or is going.
func isGoing(err error) bool { return says(err, "no such container", "already in progress") }

// ErrNoList is in Reap's error for an engine that is not running, and so runs no container.
var ErrNoList = errors.New("listing containers")

// Reap removes the containers of this node's runs that have ended, and those
// that a survey left. ended picks the former from the runs that have one.
func (e *Engine) Reap(ctx context.Context, ended func(runs []string) ([]string, error)) error {
	owner, err := e.Owner()
	if err != nil {
		return err
	}
	list, err := e.Call(ctx, "ps", "--all", "--filter", "label="+ownerLabel+"="+owner, "--format", "{{.Names}}")
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoList, err)
	}
	lock, err := state.TryLock(e.surveyLock(), state.Exclusive)
	lock.Release()
	surveying := err != nil
	var runs, unwanted []string
	names := map[string][]string{}
	for name := range strings.FieldsSeq(list) {
		switch run, place := parseName(name); {
		case run == surveyRun && !surveying:
			unwanted = append(unwanted, name)
		case place == e.place() && state.IsKey(run):
			runs = append(runs, run)
			names[run] = append(names[run], name)
		}
	}
	if len(runs) > 0 {
		if runs, err = ended(runs); err != nil {
			return err
		}
	}
	for _, run := range runs {
		unwanted = append(unwanted, names[run]...)
	}
	if len(unwanted) == 0 {
		return nil
	}
	return e.Remove(ctx, unwanted...)
}
