package ferry

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layers is the table in docs/dev/design.md: a package imports only later ones.
var layers = strings.Fields(`cmd/ferry cmd/ferry-node internal/reference internal/cli internal/top internal/mcp internal/serve .
	internal/steer internal/sshserver internal/session internal/watch internal/review internal/propose
	internal/upkeep internal/inplace
	internal/trip internal/glance internal/follow
	internal/format1 internal/spec internal/devcontainer internal/compose internal/recipe internal/call
	internal/result internal/hints internal/source internal/runs internal/mask internal/obeyed
	internal/landing internal/landing/plan
	internal/link internal/fleet internal/transport/kinds internal/transport/* internal/transport
	internal/kube internal/nodebin internal/keychain internal/supply internal/registries
	internal/node internal/node/supervisor internal/node/supervisor/job internal/node/supervisor/services
	internal/node/supervisor/gateway
	internal/node/supervisor/layout internal/node/supervisor/transfer internal/node/supervisor/agenthome
	internal/node/supervisor/batch internal/node/supervisor/runfolder internal/node/sshhelper internal/node/agenthelper
	internal/node/imagefiles internal/node/tracked
	internal/node/agentstore internal/node/workspace internal/node/warm internal/node/clone internal/node/store
	internal/config internal/settings
	internal/sandbox/backend internal/sandbox/backend/* internal/sandbox/lending internal/sandbox
	internal/sandbox/pid1 internal/sandbox/docker internal/sandbox/subid internal/sandbox/removable
	internal/sandbox/divert internal/sandbox/control internal/sandbox/cgroup internal/sandbox/gpu internal/sandbox/sys
	internal/engine internal/toolchain internal/lent
	internal/agent internal/cloud internal/dotenv internal/secret internal/ignore internal/egress internal/activity internal/usage
	internal/archive internal/protocol internal/dirwatch internal/tree internal/forge internal/git internal/state
	internal/excerpt internal/hunk internal/alert internal/screen internal/object internal/wire
	internal/fault internal/paths internal/heap internal/disk internal/display`)

func TestImportsPointDown(t *testing.T) {
	const module = "github.com/ferry/ferry"
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".", "./cmd/...", "./internal/...")
	list.Env = append(list.Environ(), "GOOS=linux")
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	layer := func(path string) int {
		if path == module {
			path = "."
		}
		path = strings.TrimPrefix(path, module+"/")
		if !slices.Contains(layers, path) {
			// The packages that a star stands for share a layer, so none imports another.
			path = filepath.Dir(path) + "/*"
		}
		return slices.Index(layers, path)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		if strings.Contains(paths[0], "/testbed") {
			continue
		}
		if layer(paths[0]) < 0 {
			t.Errorf("%s has no place in the design's table", paths[0])
		}
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, module) && layer(imported) <= layer(paths[0]) {
				t.Errorf("%s imports %s, which stands above it", paths[0], imported)
			}
			if strings.Contains(paths[0], "/node") && strings.HasSuffix(imported, "/internal/git") {
				t.Errorf("%s imports %s, but a node has no git", paths[0], imported)
			}
		}
	}
}
