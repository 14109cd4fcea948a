package spec

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/devcontainer"
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/toolchain"
)

func (in inputs) findDevcontainer() (Image, error) {
	name, err := devcontainer.Choose(in.call.Root())
	if err != nil {
		return Image{}, err
	}
	return in.readDevcontainer(name)
}

// readDevcontainer takes a path in the checkout, and tells the user what does not count of the file.
func (in inputs) readDevcontainer(name string) (Image, error) {
	if in.options.NoWorkspace {
		return Image{}, errClash("a dev container", "--no-workspace")
	}
	nodes := in.selection()
	_, noCLI := exec.LookPath(engine.FeaturesProgram)
	c, err := devcontainer.Read(devcontainer.Project{
		Root:           in.call.Root(),
		Inside:         path.Join(protocol.WorkspaceDir, in.checkoutName(in.earlier)),
		Rules:          secret.New(in.kept.Withhold, in.kept.Allow),
		Passed:         Environment(in.options.Env),
		CanAddFeatures: noCLI == nil || !nodes.AreAllLocal(),
	}, name)
	if err != nil {
		return Image{}, err
	}
	base := c.Image
	if c.Recipe != nil {
		base = c.Recipe.Build.Base
	}
	if err := cmp.Or(settings.CheckImage(base), settings.CheckUser(c.User)); err != nil {
		return Image{}, fault.New(fault.Usage, "%s: %w", name, err).WithHint("mend the file")
	}
	if protocol.IsRoot(c.User) && in.options.Sandbox.User == "" {
		c.Skipped = append(c.Skipped, "the user root (see --user root)")
		c.User = ""
	}
	if nodes.areAllClusters() {
		skipForPod(c)
	}
	if len(c.Skipped) > 0 {
		in.call.Notice("skipped in %s: %s", name, strings.Join(c.Skipped, "; "))
	}
	return Image{Recipe: c.Recipe, Files: c.Files, container: *c}, nil
}

// checkKeys refuses a file that would show a key under another name. The user's --env alone gives a command only its placeholder.
func (i Image) checkKeys(held []string) error {
	if at := slices.IndexFunc(held, i.container.PassesOn); at >= 0 {
		return fault.New(fault.Refused, "%s would pass on %s, which ferry keeps outside the sandbox; nothing was built or started",
			i.Files[0], held[at]).WithHint("leave out --env %s", held[at])
	}
	return nil
}

// skipForPod takes out what depends on a look into the image, which a cluster does not allow.
func skipForPod(c *devcontainer.Container) {
	for _, variable := range c.ImageEnv {
		c.Skipped = append(c.Skipped, nameOf(variable)+" (a cluster does not tell an image's variables)")
	}
	c.ImageEnv = nil
	if strings.Trim(c.User, "0123456789:") != "" {
		c.Skipped = append(c.Skipped, "the user "+c.User+" (give its number with --user)")
		c.User = ""
	}
}

// withContainer lays the user's own options over those of a dev container. The user's set-up runs after its create commands.
func (in inputs) withContainer(c devcontainer.Container) inputs {
	options := &in.options
	options.Sandbox.Image = cmp.Or(c.Image, options.Sandbox.Image)
	options.Sandbox.User = cmp.Or(options.Sandbox.User, c.User)
	if c.Setup != "" && options.Tools.Setup != "" {
		options.Tools.Setup = "sh -c " + toolchain.Quote(c.Setup) + " && sh -c " + toolchain.Quote(options.Tools.Setup)
	}
	options.Tools.Setup = cmp.Or(options.Tools.Setup, c.Setup)
	return in
}

// withPorts adds a dev container's ports to those that the user publishes. As in an editor, one that is taken here gets
// another number, and so does each of a batch.
func (i Image) withPorts(published []protocol.Published, isBatch bool) []protocol.Published {
	for _, port := range i.container.Ports {
		if slices.ContainsFunc(published, func(p protocol.Published) bool { return p.Port == port }) {
			continue
		}
		isGiven := slices.ContainsFunc(published, func(p protocol.Published) bool { return p.Local == port })
		if isBatch || isGiven || !isFree(port) {
			published = append(published, protocol.Published{Port: port})
		} else {
			published = append(published, protocol.Published{Local: port, Port: port})
		}
	}
	return published
}

func isFree(port uint16) bool {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	return err == nil && listener.Close() == nil
}
