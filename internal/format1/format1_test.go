package format1

import (
	"path/filepath"
	"testing"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/testbed"
)

const userConfig = `[run]
history = 5
withhold = ["*.{a,b}", "./c"]
env = ["C=1"]
strict = false
idle = "10m"
mount = ["/tmp/format1/data:data"]
net = ["c.test"]
capture = false
tool = ["/tmp/format1/tool"]
[tools.x]
hide = ["/opt/x"]
`

// The digest is from the name that a build of commit 7347720 gave to a run of `ferry mcp`, with this config and these flags.
func TestAServersDigestIsTheOneThatTheReleaseMade(t *testing.T) {
	dir := t.TempDir()
	testbed.Write(t, dir, map[string]string{"config.toml": userConfig})
	t.Setenv("FERRY_CONFIG", filepath.Join(dir, "config.toml"))
	cfg, err := config.Load("", "")
	if err != nil {
		t.Fatal(err)
	}
	flags := settings.Values{
		Env: []string{"A=1"}, Withhold: []string{"./*.sql"}, Timeout: -1, Hold: new(true),
		Files:   []settings.File{{Path: "/tmp/format1/f", Dest: "f"}},
		Sandbox: settings.Sandbox{Kind: "ns"},
		Network: settings.Network{Allow: []string{"b.test", "a.test"}},
		Agent:   settings.Agent{Profile: "none"},
		Tools:   settings.Tools{Setup: "true"},
	}
	digest, ok := ServerDigest(config.Folder{Root: "/tmp/format1/project", Subfolder: "sub/"}, flags, cfg)
	if !ok || digest[:8] != "80ce48a3" {
		t.Errorf("got %q, %t", digest, ok)
	}
}
