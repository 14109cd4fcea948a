package compose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

// mounts lists a service's volumes, secrets and configs.
func (p *project) mounts(name string) (mounts []protocol.ServiceMount, err error) {
	from := p.services[name]
	for _, volume := range from.Volumes {
		if isTimeZone(volume) {
			p.Notice("the service %s runs without the node's %s; set TZ if it needs a time zone", name, volume.Source)
			continue
		}
		mount, err := p.volume(name, volume)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, mount)
	}
	for _, text := range from.Tmpfs {
		target, _, _ := strings.Cut(text, ":")
		mounts = append(mounts, protocol.ServiceMount{Kind: protocol.MemoryVolume, Target: target})
	}
	for _, secret := range from.Secrets {
		mount, err := p.givenFile(types.FileReferenceConfig(secret), p.secrets, "/run/secrets")
		if err != nil {
			return nil, fmt.Errorf("the secret %q: %w", secret.Source, err)
		}
		mounts = append(mounts, mount)
	}
	for _, config := range from.Configs {
		mount, err := p.givenFile(types.FileReferenceConfig(config), p.configs, "/")
		if err != nil {
			return nil, fmt.Errorf("the config %q: %w", config.Source, err)
		}
		mounts = append(mounts, mount)
	}
	for i, mount := range mounts {
		target := path.Clean(mount.Target)
		if !path.IsAbs(target) || target == "/" || paths.Holds(path.Dir(protocol.Program), target) || strings.Contains(target, ":") {
			return nil, fmt.Errorf("nothing can be mounted at %q", mount.Target)
		}
		mounts[i].Target = target
	}
	return mounts, nil
}

// isTimeZone reports whether a mount only gives a service its machine's time zone, as many files do.
func isTimeZone(m types.ServiceVolumeConfig) bool {
	return m.Type == types.VolumeTypeBind && m.Source == m.Target && (m.Source == "/etc/localtime" || m.Source == "/etc/timezone")
}

func (p *project) volume(service string, from types.ServiceVolumeConfig) (protocol.ServiceMount, error) {
	mount := protocol.ServiceMount{Target: from.Target, ReadOnly: from.ReadOnly}
	switch {
	case from.Type == types.VolumeTypeBind:
		return p.bind(service, from)
	case from.Type == types.VolumeTypeTmpfs:
		mount.Kind = protocol.MemoryVolume
		return mount, nil
	case from.Type != types.VolumeTypeVolume:
		return mount, errReaches("a volume of the type " + from.Type)
	case from.Volume != nil && from.Volume.Subpath != "":
		return mount, fmt.Errorf("ferry mounts no subpath of the volume %q", from.Source)
	case from.Source == "":
		return mount, nil
	}
	switch defined, exists := p.volumes[from.Source]; {
	case !exists:
		return mount, fmt.Errorf("the volume %q is not defined", from.Source)
	case bool(defined.External):
		return mount, errReaches("the external volume " + from.Source)
	case len(defined.DriverOpts) > 0 || cmp.Or(defined.Driver, "local") != "local":
		return mount, errReaches("the driver of the volume " + from.Source)
	}
	mount.Kind = protocol.SharedVolume
	mount.Source = from.Source
	return mount, nil
}

// bind shows what travels as it is in the workspace. A folder with nothing that travels is taken for the service's data.
func (p *project) bind(service string, from types.ServiceVolumeConfig) (protocol.ServiceMount, error) {
	mount := protocol.ServiceMount{Target: from.Target, ReadOnly: from.ReadOnly}
	found, err := p.files.find(from.Source)
	if name := path.Base(from.Source); found.from == nil && (name == "docker.sock" || name == "podman.sock") {
		return mount, errReaches("the engine's socket " + from.Source)
	} else if err != nil {
		return mount, err
	}
	if found.Mode == 0 || !from.ReadOnly && isEmptyFolder(found) {
		p.Notice("the service %s has an empty volume at %s, since nothing of %s travels", service, from.Target, p.files.name(from.Source))
		mount.Kind = protocol.SharedVolume
		mount.Source = found.path
		return mount, nil
	}
	if !from.ReadOnly {
		p.Notice("the service %s cannot write to %s; add :ro if it need not", service, p.files.name(from.Source))
	}
	mount.Kind = protocol.WorkspacePath
	mount.Source = found.belowWorkspace()
	mount.ReadOnly = true
	return mount, nil
}

// isEmptyFolder does not count the files that only keep a folder in git.
func isEmptyFolder(folder entry) bool {
	return folder.Mode == object.Folder && !slices.ContainsFunc(folder.contents(), func(e tree.Entry) bool {
		return e.Mode.IsBlob() && !slices.Contains([]string{".gitkeep", ".keep", ".gitignore"}, path.Base(e.Path))
	})
}

// givenFile returns a secret or a config. A relative target starts at folder.
func (p *project) givenFile(
	use types.FileReferenceConfig, all map[string]types.FileObjectConfig, folder string,
) (mount protocol.ServiceMount, err error) {
	mount = protocol.ServiceMount{
		Kind: protocol.GivenFile, Target: scope{dir: folder}.full(cmp.Or(use.Target, use.Source))[0], ReadOnly: true,
		Executable: orZero(use.Mode)&0o111 != 0,
	}
	switch defined, exists := all[use.Source]; {
	case !exists:
		err = fmt.Errorf("%q is not defined", use.Source)
	case bool(defined.External) || defined.Driver != "":
		err = errReaches("an external one")
	case defined.File != "":
		mount.Content, err = p.files.read(defined.File)
	case defined.Environment != "":
		value, isSet := p.lookUp(p.variables)(defined.Environment)
		if !isSet {
			err = fault.New(fault.Usage, "%s is not set", defined.Environment).WithHint("pass it with -e")
		}
		mount.Content = []byte(value)
	default:
		mount.Content = []byte(defined.Content)
	}
	return mount, err
}

// keepPrivate makes each volume that only one mount shows a private one, which the engine removes with its container.
func keepPrivate(services []protocol.Service) {
	uses := map[string][]*protocol.ServiceMount{}
	for _, service := range services {
		for i, mount := range service.Mounts {
			if mount.Kind == protocol.SharedVolume {
				uses[mount.Source] = append(uses[mount.Source], &service.Mounts[i])
			}
		}
	}
	for _, mounts := range uses {
		if len(mounts) == 1 {
			*mounts[0] = protocol.ServiceMount{Kind: protocol.PrivateVolume, Target: mounts[0].Target}
		}
	}
}
