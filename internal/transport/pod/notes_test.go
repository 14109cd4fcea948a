package pod

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/transport"
)

// format1Node is a note's file node as format 1 wrote it, with every setting
// of a cluster's. Every later ferry must open it, so it is never written anew.
const format1Node = `
/45/AwEBBE5vZGUB/4AAAQsBBE5hbWUBDAABA1NTSAEMAAEISWRlbnRpdHkBDAABCVNTSENvbmZpZwEMAAEDRGlyAQwAAQRQYXRoAQwAAQVSb2xlcwH/ggAB
B01heFJ1bnMBBAABCFJlZ2lzdHJ5AQIAAQpLdWJlcm5ldGVzAf+EAAEGRW5naW5lAf+OAAAAFv+BAgEBCFtdc3RyaW5nAf+CAAEMAAD+AVX/gwMBAQpLdWJl
cm5ldGVzAf+EAAEWAQdDb250ZXh0AQwAAQlOYW1lc3BhY2UBDAABCkt1YmVjb25maWcBDAABBUltYWdlAQwAAQpTaGVsbEltYWdlAQwAAQpQdWxsUG9saWN5
AQwAAQtQdWxsU2VjcmV0cwH/ggABDE5vZGVTZWxlY3RvcgH/hgABBkxhYmVscwH/hgABC0Fubm90YXRpb25zAf+GAAELVG9sZXJhdGlvbnMB/4oAAQxSdW50
aW1lQ2xhc3MBDAABDlNlcnZpY2VBY2NvdW50AQwAAQ5TZWNjb21wUHJvZmlsZQEMAAEEVXNlcgEEAAEFQ2xhaW0BDAABCERlYWRsaW5lAQQAAQxTY2hlZHVs
ZVdhaXQBBAABC05ldEFkdmlzb3J5AQIAAQZTZXJ2ZXIBDAABBEVuZHMB/4wAAQlJbkNsdXN0ZXIBAgAAACH/hQQBARFtYXBbc3RyaW5nXXN0cmluZwH/hgAB
DAEMAAAi/4kCAQETW11jb25maWcuVG9sZXJhdGlvbgH/igAB/4gAADX/hwMBAQpUb2xlcmF0aW9uAf+IAAEDAQNLZXkBDAABBVZhbHVlAQwAAQZFZmZlY3QB
DAAAABD/iwUBAQRUaW1lAf+MAAAAJv+NAwEBBkVuZ2luZQH/jgABAgEES2luZAEMAAEDRW52Af+CAAAA//H/gAEDZ3B1BQEvBAEEcHJvZAECbWwBEy9ob21l
L2Rldi9rdWJlLnlhbWwBC2dvbGFuZzoxLjI2AQdidXN5Ym94AQVOZXZlcgEBCHJlZ2lzdHJ5AQEEcG9vbANncHUBAQR0ZWFtAWEBAQVvd25lcgNkZXYBAQED
Z3B1AQN5ZXMBCk5vU2NoZWR1bGUAAQZndmlzb3IBB2J1aWxkZXIBDG5lc3RpbmcuanNvbgH+IcIBBXN0b3JlAfoGjGFxQAAB+xvwjrAAAQEBFGh0dHBzOi8v
cHJvZC5leGFtcGxlAQ8BAAAADuDpLKUAAAAA//8BAQAAR5BZHA==`

func TestAPodsNoteOfFormat1Opens(t *testing.T) {
	node, err := base64.StdEncoding.DecodeString(format1Node)
	if err != nil {
		t.Fatal(err)
	}
	const run, empty = "0123456789ab", "\x00\x00\x00\x00"
	h := home{&transport.Env{StateDir: t.TempDir()}}
	testbed.Write(t, h.StateDir+"/pods/"+run, map[string]string{
		"node": string(node), "made": empty, "policy": empty, "reached": empty, "dropped": empty,
		"stdout": "out\n,\x8dv\xc7", "stderr": "err\nx\x91\x03\xfb",
	})

	want := []config.Node{{Name: "gpu", Path: "/", Kubernetes: &config.Kubernetes{
		Context: "prod", Namespace: "ml", Kubeconfig: "/home/dev/kube.yaml",
		Image: "golang:1.26", ShellImage: "busybox", PullPolicy: "Never", PullSecrets: []string{"registry"},
		NodeSelector: map[string]string{"pool": "gpu"}, Labels: map[string]string{"team": "a"},
		Annotations:  map[string]string{"owner": "dev"},
		Tolerations:  []config.Toleration{{Key: "gpu", Value: "yes", Effect: "NoSchedule"}},
		RuntimeClass: "gvisor", ServiceAccount: "builder", SeccompProfile: "nesting.json", User: 4321,
		Claim: "store", Deadline: time.Hour, ScheduleWait: time.Minute, NetAdvisory: true,
		Server: "https://prod.example", Ends: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), InCluster: true,
	}}}
	if diff := cmp.Diff(want, used(t.Context(), h.Env)); diff != "" {
		t.Errorf("the clusters (-want +got):\n%s", diff)
	}
	for _, m := range []mark{made, policy, reached, dropped} {
		if !h.note(run).has(m) {
			t.Errorf("the note lacks the mark %q", m)
		}
	}
	var stdout, stderr strings.Builder
	kept, err := newTransport(h.Env, want[0]).KeptOutput(run, &stdout, &stderr)
	if !kept || err != nil || stdout.String() != "out\n" || stderr.String() != "err\n" {
		t.Errorf("the logs are %q and %q; kept: %v, %v", &stdout, &stderr, kept, err)
	}
}
