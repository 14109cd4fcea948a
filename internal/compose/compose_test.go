package compose

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/recipe"
	"github.com/ferry/ferry/internal/tree"
)

type blobs map[object.ID]string

func (b blobs) Open(id object.ID) (*object.Reader, error) {
	return object.NewReader(id, object.Blob, int64(len(b[id])), strings.NewReader(b[id]), func() {}), nil
}

// requestFor makes a snapshot of files, in which "-> PATH" is a symlink. The file .env.real is withheld.
func requestFor(files map[string]string, notices *[]string) Request {
	checkout := Tree{Place: "/workspace/app", Withheld: []string{".env.real"}}
	objects := blobs{}
	for name, content := range files {
		mode := object.File
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			mode, content = object.Symlink, target
		}
		id := object.SHA1.Sum(object.Blob, []byte(content))
		objects[id] = content
		checkout.Manifest = append(checkout.Manifest, tree.Entry{Path: name, Version: tree.Version{Mode: mode, ID: id}})
	}
	checkout.Manifest.Sort()
	checkout.Objects = objects
	return Request{
		Files: []string{"compose.yaml"}, Trees: []Tree{checkout}, Variables: []string{"PASSED=passed"},
		AtHome: HomeVariables{InFile: func(string) []string { return nil }},
		Obey:   func(string) {},
		Build:  func(r *recipe.Recipe) (string, error) { return "built/" + r.Context + r.File, nil },
		Notice: func(format string, args ...any) { *notices = append(*notices, fmt.Sprintf(format, args...)) },
	}
}

func TestAProjectIsReadAsComposeWould(t *testing.T) {
	t.Setenv("AT_HOME", "leaked")
	var notices []string
	request := requestFor(map[string]string{
		"compose.yaml": "\ufeff" + strings.ReplaceAll(`version: "3.9"
include: [cache/compose.yaml]
x-quiet: &quiet {logging: {driver: none}, restart: unless-stopped}
services:
  db:
    <<: *quiet
    extends: {file: base/db.yaml, service: postgres}
    container_name: Main_DB
    privileged: true
    ports: ["${PORT:-5432}:5432", "127.0.0.1:8000-8001:80-81", 9000]
    env_file: [db.env, {path: absent.env, required: false}]
    environment: {A: "${PASSED}", B: "${AT_HOME}", AT_HOME: , DAY: 2020-01-01, N: 1}
    volumes: ["data:/data", "own:/own", "./link:/sql:ro", "./pg:/pg", "${PWD}/db.env:/env"]
    secrets: [word]
    healthcheck: {test: pg_isready, interval: 2s, retries: "${TRIES}"}
    depends_on: {cache: {condition: service_healthy}, tool: {condition: service_started, required: false}}
    mem_limit: 1g
    ulimits: {nofile: 1024}
  tool: {image: tool, profiles: [debug], privileged: true}
volumes: {data: , own: }
secrets: {word: {file: ./word.txt}}
`, "\n", "\r\n"),
		"more.yaml":          "services: {db: {privileged: !reset , command: !override [serve]}}",
		"base/db.yaml":       "services: {postgres: {image: 'postgres:${TAG}', command: a b, volumes: ['./conf:/conf:ro']}}",
		"base/conf":          "",
		"cache/compose.yaml": "services: {cache: {image: 'redis:${OWN}', entrypoint: [], volumes: ['data:/d:ro']}}\nvolumes: {data: }",
		"cache/.env":         "OWN=7",
		".env":               "\ufeffTAG=15\r\nTRIES=9\r\nPASSED=loses\r\n",
		"db.env":             "A=loses\nC=${TAG}\n",
		"link":               "-> sql",
		"sql/1.sql":          "",
		"pg/.gitkeep":        "",
		"word.txt":           "open",
	}, &notices)
	request.Files = append(request.Files, "more.yaml")
	got, err := Read(request)
	if err != nil {
		t.Fatal(err)
	}
	want := []protocol.Service{{
		Name: "cache", Image: "redis:7", Names: []string{"cache"}, Hostname: "cache", SetsEntrypoint: true,
		Mounts: []protocol.ServiceMount{{Kind: protocol.SharedVolume, Source: "data", Target: "/d", ReadOnly: true}},
	}, {
		Name: "db", Image: "postgres:15", Names: []string{"db", "main_db"}, Hostname: "db", Command: []string{"serve"}, SetsCommand: true,
		Env:   []string{"A=passed", "B=", "C=15", "DAY=2020-01-01", "N=1"},
		Ports: []protocol.ServicePort{{Published: 5432, Target: 5432}, {Published: 8000, Target: 80}, {Published: 8001, Target: 81}},
		Mounts: []protocol.ServiceMount{
			{Kind: protocol.WorkspacePath, Source: "app/base/conf", Target: "/conf", ReadOnly: true},
			{Kind: protocol.SharedVolume, Source: "data", Target: "/data"},
			{Kind: protocol.PrivateVolume, Target: "/own"},
			{Kind: protocol.WorkspacePath, Source: "app/sql", Target: "/sql", ReadOnly: true},
			{Kind: protocol.PrivateVolume, Target: "/pg"},
			{Kind: protocol.WorkspacePath, Source: "app/db.env", Target: "/env", ReadOnly: true},
			{Kind: protocol.GivenFile, Target: "/run/secrets/word", ReadOnly: true, Content: []byte("open")},
		},
		Health:  protocol.HealthCheck{Test: []string{"CMD-SHELL", "pg_isready"}, Interval: 2 * time.Second, Retries: 9},
		Needs:   []protocol.Dependency{{Service: "cache", Condition: protocol.ServiceHealthy}},
		Restart: protocol.RestartAlways, Memory: 1 << 30,
	}}
	if diff := cmp.Diff(want, got.List, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	wantNotices := []string{
		"the service db runs without ulimits",
		"a service starts without the optional absent.env, which does not travel",
		"the service db has an empty volume at /pg, since nothing of pg travels",
		"the service db cannot write to db.env; add :ro if it need not",
		"compose.yaml: these variables count as empty, until you pass them with -e: AT_HOME",
	}
	if diff := cmp.Diff(wantNotices, notices); diff != "" {
		t.Error(diff)
	}
}

func TestTheSandboxTakesTheOwnServicesPlace(t *testing.T) {
	request := requestFor(map[string]string{"compose.yaml": `services:
  app: {build: ., privileged: true, network_mode: "service:db", volumes: ["../..:/workspaces"]}
  db: {image: db, expose: [5432], depends_on: [app]}
  spare: {image: spare}`}, new([]string))
	request.Own = "app"
	request.Idle = []string{"spare"}
	got, err := Read(request)
	want := protocol.Services{
		CommandNames: []string{"app", "host.containers.internal", "host.docker.internal"},
		List: []protocol.Service{
			{Name: "db", Image: "db", Names: []string{"db"}, Hostname: "db", SharesLoopback: true, Exposed: []uint16{5432}},
		},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestWhatReachesOutIsRefusedByName(t *testing.T) {
	// The file is real, so a reader that went to the disk would find it.
	onDisk := filepath.Join(t.TempDir(), "real.yaml")
	if err := os.WriteFile(onDisk, []byte("services: {b: {image: b}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	const outside, withheld = "leads out of the workspace", `".env.real" is withheld`
	for _, c := range []struct {
		service, top, says string
		code               fault.Code
	}{
		{"privileged: true", "", "privileged is refused", fault.Refused},
		{"privileged: '${X:-true}'", "", "privileged is refused", fault.Refused},
		{"pid: host", "", "pid is refused", fault.Refused},
		{"ipc: host", "", "ipc is refused", fault.Refused},
		{"uts: host", "", "uts is refused", fault.Refused},
		{"userns_mode: host", "", "userns_mode is refused", fault.Refused},
		{"network_mode: host", "", "network_mode host is refused", fault.Refused},
		{"devices: [/dev/kvm]", "", "devices is refused", fault.Refused},
		{"use_api_socket: true", "", "use_api_socket is refused", fault.Refused},
		{"cap_add: [SYS_ADMIN]", "", "cap_add SYS_ADMIN is refused", fault.Refused},
		{"security_opt: ['seccomp:unconfined']", "", "security_opt is refused", fault.Refused},
		{"volumes: ['/var/run/docker.sock:/s']", "", "the engine's socket", fault.Refused},
		{"volumes: ['/etc:/x']", "", outside, fault.Refused},
		{"volumes: ['~/.ssh:/x']", "", outside, fault.Refused},
		{"volumes: ['..:/x']", "", outside, fault.Refused},
		{"volumes: ['./out/sub:/x']", "", outside, fault.Refused},
		{"volumes: ['./up:/x']", "", outside, fault.Refused},
		{"volumes: ['./to-secret:/x']", "", "is withheld", fault.Refused},
		{"volumes: ['vo:/x']", "volumes: {vo: {driver_opts: {o: bind, device: /}}}", "the driver of the volume vo", fault.Refused},
		{"volumes: ['vo:/x']", "volumes: {vo: {external: true}}", "the external volume vo", fault.Refused},
		{"build: ..", "", outside, fault.Refused},
		{"build: up", "", outside, fault.Refused},
		{"build: {dockerfile: out}", "", outside, fault.Refused},
		{"build: {dockerfile: .env.real}", "", withheld, fault.Refused},
		{"build: 'https://example.test/a.git'", "", "is refused", fault.Refused},
		{"build: {ssh: [default]}", "", "build.ssh is refused", fault.Refused},
		{"env_file: .env.real", "", withheld, fault.Refused},
		{"env_file: " + onDisk, "", outside, fault.Refused},
		{"env_file: out", "", outside, fault.Refused},
		{"secrets: [s]", "secrets: {s: {file: .env.real}}", withheld, fault.Refused},
		{"configs: [c]", "configs: {c: {file: " + onDisk + "}}", outside, fault.Refused},
		{"extends: {file: " + onDisk + ", service: b}", "", outside, fault.Refused},
		{"", "include: [" + onDisk + "]", outside, fault.Refused},
		{"", "include: [out]", outside, fault.Refused},
		{"", "include: [{path: other.yaml, env_file: .env.real}]", withheld, fault.Refused},

		{"secrets: [s]", "secrets: {s: {environment: HOME}}", "HOME is not set", fault.Usage},
		{"user: '${HOME:?needed}'", "", "needed", fault.Usage},
		{"env_file: loop", "", "too many symlinks", fault.Usage},
		{"env_file: absent", "", "does not exist", fault.Usage},
		{"", "include: [compose.yaml]", "refers to itself", fault.Usage},
		{"extends: a", "", "refers to itself", fault.Usage},
		{"depends_on: [a]", "", "cycle", fault.Usage},
		{"depends_on: [ghost]", "", `no service "ghost"`, fault.Usage},
		{"volumes: ['vo:/x']", "", `"vo" is not defined`, fault.Usage},
		{"tmpfs: /.ferry/x", "", "nothing can be mounted", fault.Usage},
		{"imgae: a", "", `"imgae" is no key`, fault.Usage},
		{"ports: ['1:1']", "include: [other.yaml]", "both publish port 1", fault.Usage},
		{"build: {context: 1}", "", "wrong type", fault.Usage},
		{"]", "", "yaml", fault.Usage},
	} {
		_, err := Read(requestFor(map[string]string{
			"compose.yaml": "services: {a: {image: a, " + c.service + "}}\n" + c.top,
			"other.yaml":   "services: {b: {image: b, ports: ['1:2']}}",
			"out":          "-> " + onDisk, "up": "-> ../..", "to-secret": "-> .env.real", "loop": "-> loop",
		}, new([]string)))
		if got := fault.From(err, 0); got == nil || got.Code != c.code || !strings.Contains(got.Message, c.says) {
			t.Errorf("%s %s: got %v, want %q with code %d", c.service, c.top, err, c.says, c.code)
		}
	}
}
