package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// For an engine that is Apart, the node runs in a container too, with its state
// on a volume. That container is made from nothing but the node's program. It
// has no way to the engine: home starts each run's container beside it.

// Places in the node's container.
const (
	NodePath     = "/ferry-node"
	NodeInitPath = "/ferry-init"
	VolumeDir    = "/volume"
	NodeStateDir = VolumeDir + "/state"

	rootsPath = "/etc/ssl/certs/ca-certificates.crt"
)

// A Volume is this state folder's node on an engine.
type Volume struct {
	*Engine
	// Container is the name of the node's container, while there is one.
	Container            string
	name, image, program string
}

// Volume takes the node's program for the engine's machine, and its hash. It makes no call.
func (e *Engine) Volume(program, sum string) (*Volume, error) {
	owner, err := e.Owner()
	build := state.Key(owner, sum)[:12]
	forVolume := *e
	forVolume.onVolume = true
	return &Volume{
		Engine: &forVolume, Container: "ferry-" + nodeRun + "-" + build,
		name: "ferry-" + owner, image: "localhost/ferry-node:" + build, program: program,
	}, err
}

// VolumeUsed returns when a run last started on e's Volume, or the zero time if it has none.
func (e *Engine) VolumeUsed() time.Time {
	if info, err := os.Stat(e.volumeMark()); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

func (e *Engine) volumeMark() string {
	return filepath.Join(folder(e.stateDir), "volume-"+state.Key(append([]string{e.Kind}, e.Pinned()...)...))
}

// StartNode starts the node's container, and makes its image and volume if need be.
// It is no error if the container is there already.
func (v *Volume) StartNode(ctx context.Context) error {
	err := v.startNode(ctx)
	if _, known := errors.AsType[*fault.Error](err); err != nil && !known && ctx.Err() == nil {
		return v.Failed(err)
	}
	return err
}

func (v *Volume) startNode(ctx context.Context) error {
	// Two imports at once would leave one image without a name.
	lock, err := state.Acquire(ctx, v.volumeMark(), state.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Release()
	labels, err := v.labels(nodeRun)
	if err != nil {
		return err
	}
	if _, err = v.inspect(ctx, v.image); errors.Is(err, errNoImage) {
		err = v.makeImage(ctx, labels)
	}
	if err != nil {
		return err
	}
	// The node is root there, to own files on the command's behalf.
	_, err = v.Call(ctx, slices.Concat([]string{
		"run", "--detach", "--name", v.Container, "--volume", v.name + ":" + VolumeDir,
		"--user", "0:0", "--security-opt", "no-new-privileges",
	}, labels, v.commonOptions(), []string{
		"--cap-add", "CHOWN", "--cap-add", "DAC_OVERRIDE", "--cap-add", "FOWNER",
		// A lease tells whether the command has a file open for writing.
		"--cap-add", "LEASE",
		"--entrypoint", NodeInitPath, v.image, "keep", VolumeDir,
	})...)
	if !says(err, "already in use") {
		return err
	}
	return v.freeName(ctx)
}

// freeName removes a node's container that never ran, or that an engine's crash
// left, since it would hold the name for ever. A living one has runs in it, so
// nothing is removed in doubt, and nothing by force.
func (v *Volume) freeName(ctx context.Context) error {
	status, err := v.Call(ctx, "container", "inspect", "--format", "{{.State.Status}}", v.Container)
	if err == nil && !strings.HasPrefix(status, "running") && !strings.HasPrefix(status, "paused") {
		_, err = v.Call(ctx, "rm", v.Container)
	}
	if isGoing(err) || says(err, "running container", "is running") {
		return nil
	}
	return err
}

// makeImage imports the node's image, and creates the volume if that is missing.
func (v *Volume) makeImage(ctx context.Context, labels []string) error {
	if _, err := v.pathOnEngine(ctx); err != nil {
		if _, err := v.Call(ctx, slices.Concat([]string{"volume", "create"}, labels, []string{v.name})...); err != nil {
			return err
		}
	}
	layer, err := v.layer()
	if err == nil {
		_, err = v.Feed(ctx, layer, "import", "--change", "LABEL "+labels[1], "-", v.image)
	}
	return err
}

// layer holds the program and, for the proxy, the certificates that this machine trusts.
func (v *Volume) layer() (*bytes.Buffer, error) {
	program, err := os.ReadFile(v.program)
	if err != nil {
		return nil, err
	}
	var roots []byte
	for _, file := range []string{os.Getenv("SSL_CERT_FILE"), rootsPath, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if roots, _ = os.ReadFile(file); len(roots) > 0 {
			break
		}
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	err = files.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: NodeInitPath[1:], Linkname: NodePath[1:], Mode: 0o777})
	for name, content := range map[string][]byte{NodePath: program, rootsPath: roots} {
		err = errors.Join(err, files.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o555, Size: int64(len(content))}))
		_, writeErr := files.Write(content)
		err = errors.Join(err, writeErr)
	}
	return &layer, errors.Join(err, files.Close())
}

// pathOnEngine returns where the volume lies on the engine's machine.
func (v *Volume) pathOnEngine(ctx context.Context) (string, error) {
	point, err := v.Call(ctx, "volume", "inspect", "--format", "{{.Mountpoint}}", v.name)
	return strings.TrimSpace(point), err
}

// Locate rewrites mounts from the node's paths to the engine's, given the
// volume's MountPoint. It refuses a source that is not in the node's state.
func Locate(mounts []Mount, point string) error {
	for i, m := range mounts {
		if m.Source != path.Clean(m.Source) || !strings.HasPrefix(m.Source, NodeStateDir+"/") {
			return fmt.Errorf("%q is not on ferry's volume", m.Source)
		}
		mounts[i].Source = point + strings.TrimPrefix(m.Source, VolumeDir)
	}
	return nil
}

// Start starts a run's container, and leaves it to itself.
func (v *Volume) Start(ctx context.Context, c Container) error {
	// Only clean-up depends on the mark, so a failure to renew it is ignored.
	_ = os.Mkdir(v.volumeMark(), 0o700)
	_ = os.Chtimes(v.volumeMark(), time.Time{}, time.Now())
	name, args, err := v.RunArgs(c, "--detach")
	if err == nil && c.Lasts {
		err = errors.Join(v.RemoveLasting(ctx, c.Run), state.Write(lastingMark(v.stateDir, c.Run), []byte(name), state.Durable))
	}
	if err == nil {
		_, err = v.Call(ctx, args...)
	}
	return err
}

// Retire has the node's container end as soon as it is idle, and removes the
// images of earlier programs that no container uses.
func (v *Volume) Retire(ctx context.Context) error {
	_, _ = v.Call(ctx, "kill", "--signal", "USR1", v.Container) // it may have ended
	owner, err := v.Owner()
	if err != nil {
		return err
	}
	list, err := v.Call(ctx, "images", "--filter", "label="+ownerLabel+"="+owner, "--format", "{{.Repository}}:{{.Tag}}")
	if old := slices.DeleteFunc(strings.Fields(list), func(image string) bool { return image == v.image }); len(old) > 0 {
		_, _ = v.Call(ctx, append([]string{"rmi"}, old...)...) // the engine refuses those in use
	}
	return err
}
