package compose

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/protocol"
)

// summary has what the cases below look at, a line for each service.
func summary(all protocol.Services) (lines []string) {
	for _, s := range all.List {
		line := s.Name + " " + s.Image
		for _, need := range s.Needs {
			line += " after " + need.Service
		}
		if s.Restart != protocol.RestartNever {
			line += fmt.Sprint(" restart ", s.Restart)
		}
		lines = append(lines, line+strings.Repeat(" mount", len(s.Mounts)))
	}
	return lines
}

func TestFilesAsProjectsWriteThem(t *testing.T) {
	for name, c := range map[string]struct {
		first, second string
		want, notices []string
	}{
		"a second file keeps the context of the first": {
			first: "services: {a: {build: web}}", second: "services: {a: {build: {target: dev}}}",
			want: []string{"a built/web/web/Dockerfile"},
		},
		"so does a service that extends another": {
			first: "services: {a: {build: web}, b: {extends: a, build: {args: [X=1]}}, c: {build: {args: [X=1]}}}",
			want:  []string{"a built/web/web/Dockerfile", "b built/web/web/Dockerfile", "c built/Dockerfile"},
		},
		"an image that another service builds is not pulled": {
			first: "services: {a: {image: 'mine:latest'}, b: {image: mine, build: web, profiles: [x]}, c: {build: .}, d: {image: app-c}}",
			want:  []string{"a built/web/web/Dockerfile", "c built/Dockerfile", "d built/Dockerfile"},
		},
		"the key name is the project's": {
			first: "name: ${PASSED}\nservices: {a: {image: '${COMPOSE_PROJECT_NAME}'}}", want: []string{"a passed"},
		},
		"a link is a dependency": {
			first: "services: {a: {image: a, links: ['b:other']}, b: {image: b}}", want: []string{"a a after b", "b b"},
		},
		"deploy has a restart policy too": {
			first: "services: {a: {image: a, deploy: {restart_policy: {condition: on-failure}}}}", want: []string{"a a restart 1"},
		},
		"what is dropped is named": {
			first: `services: {a: {image: a, ulimits: {nofile: "${N:-9}"}, tmpfs: "/x:exec", networks: {n: {ipv4_address: 10.0.0.2}},
  volumes: ["/etc/localtime:/etc/localtime:ro"]}}`,
			want: []string{"a a mount"},
			notices: []string{
				"the service a runs without ulimits, its fixed address, the options of its tmpfs",
				"the service a runs without the node's /etc/localtime; set TZ if it needs a time zone",
			},
		},
		"a default that home would not use is named": {
			first: "services: {a: {image: '${IN_FILE:-a}${EXPORTED:-b}${NOWHERE:-c}'}, b: {image: b, profiles: [x]}}",
			want:  []string{"a abc"},
			notices: []string{
				"compose.yaml: .env stays home, so these are not filled in until you pass it with --env-file: IN_FILE",
				"compose.yaml: these variables have their defaults, until you pass yours with -e: COMPOSE_PROFILES, EXPORTED",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var notices []string
			request := requestFor(map[string]string{"compose.yaml": c.first, "second.yaml": c.second, "web/Dockerfile": ""}, &notices)
			request.Files = append(request.Files, "second.yaml")
			request.AtHome.InFile = func(string) []string { return []string{"IN_FILE", "UNUSED"} }
			if strings.Contains(c.first, "EXPORTED") {
				request.AtHome.Exported = []string{"EXPORTED", "COMPOSE_PROFILES", "UNUSED"}
			}
			got, err := Read(request)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff([][]string{c.want, c.notices}, [][]string{summary(got), notices}); diff != "" {
				t.Error(diff)
			}
		})
	}
}
