package kube

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ferry/ferry/internal/config"
)

func TestALocatedClusterIgnoresALaterKubeconfig(t *testing.T) {
	for name, view := range map[string]string{
		"by the default file": `echo '{"current-context": "a", "clusters": [{"cluster": {"server": "https://a.test"}}], "contexts": [{}]}'`,
		"from inside":         "echo 'error: current-context must exist in order to minify' >&2; exit 1",
	} {
		dir := t.TempDir()
		script := "#!/bin/sh\nif test $1 = config; then " + view + `; else printf %s "$KUBECONFIG"; fi`
		if err := os.WriteFile(filepath.Join(dir, "kubectl"), []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		t.Setenv("KUBERNETES_SERVICE_HOST", "a.test")
		t.Setenv("KUBECONFIG", "")
		located, err := Client{new(config.Kubernetes)}.Locate(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv("KUBECONFIG", "/other")
		if got, err := (Client{located}).Command(t.Context(), "get").Output(); err != nil || len(got) > 0 {
			t.Errorf("%s: kubectl was given %q (%v)", name, got, err)
		}
	}
}
