package pod

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/kube"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// furnishServices fills the services' volume. They start before the node has a workspace, so a bind mount shows a copy.
func (p *pod) furnishServices(to *wire.Channel, start *protocol.Start, isEnclosed bool) error {
	err := to.SendStream(func(w io.Writer) error { return writeServiceFiles(tar.NewWriter(w), start.Pod.FurtherContainers()) })
	if err != nil {
		return err
	}
	answer, err := wire.Receive[protocol.Furnished](to, protocol.MaxSmall)
	if err != nil {
		return err
	}
	if answer.Fault != "" {
		return fault.New(fault.NoNode, "the pod cannot take the services' files: %.500s", answer.Fault).
			WithHint("give more room with --disk")
	}
	for _, line := range kube.ServiceNotices(start) {
		p.Tell("%s", line)
	}
	if !isEnclosed {
		p.Tell("in a pod, the services do not go through the proxy, so --net does not limit them")
	}
	return nil
}

func writeServiceFiles(archive *tar.Writer, all protocol.PodServices) error {
	if err := writeFile(archive, kube.CommandHosts, 0o444, hostsFile(all.Services, protocol.Service{})); err != nil {
		return err
	}
	for _, s := range all.List {
		if err := writeFile(archive, kube.HostsPath(s), 0o444, hostsFile(all.Services, s)); err != nil {
			return err
		}
		for _, m := range s.Mounts {
			var err error
			switch name := kube.MountPath(s, m); {
			case m.Kind == protocol.WorkspacePath:
				err = all.Copy(archive, m.Source, name)
			case m.Kind == protocol.GivenFile && m.Executable:
				err = writeFile(archive, name, 0o555, m.Content)
			case m.Kind == protocol.GivenFile:
				err = writeFile(archive, name, 0o444, m.Content)
			case m.Kind != protocol.MemoryVolume:
				// The kubelet would make it root's, and a database wants to own its folder.
				err = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o777})
			}
			if err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

func writeFile(archive *tar.Writer, name string, mode int64, content []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}

// hostsFile leads every name to the pod's loopback. The pod's own hostAliases would hold for the proxy too, and so let a
// compose file say where an allowed host is.
func hostsFile(all protocol.Services, own protocol.Service) []byte {
	lines := []string{"127.0.0.1 localhost", "::1 localhost ip6-localhost ip6-loopback"}
	for _, line := range own.Hosts {
		name, address, _ := strings.Cut(line, ":")
		lines = append(lines, address+" "+name)
	}
	names := slices.Concat([]string{"ferry", cmp.Or(own.Hostname, "ferry")}, all.CommandNames)
	for _, s := range all.List {
		names = append(names, s.Names...)
	}
	for _, name := range slices.Compact(names) {
		lines = append(lines, "127.0.0.1 "+name)
	}
	return fmt.Appendln(nil, strings.Join(lines, "\n"))
}
