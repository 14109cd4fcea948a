package kube

import (
	"encoding/json"
	"strings"
	"testing"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// The conformance suite meets the fates that a test cluster can deal out. These need a machine in trouble.
func TestFate(t *testing.T) {
	killed := func(name string) string {
		return `{"phase": "Running", "containerStatuses": [{"name": "` + name + `", "state": {"terminated": {"reason": "OOMKilled"}}}]}`
	}
	for _, c := range []struct{ status, want string }{
		{`{"phase": "Failed", "reason": "Evicted", "message": "Low on\n resource: memory."}`, "was evicted (Low on resource: memory.)"},
		{`{"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected"}`, "failed (Pod was rejected)"},
		{killed("node"), "had ferry's own container killed for memory"},
		{killed("command"), ""},
		{`{"phase": "Running", "conditions": [{"type": "DisruptionTarget", "status": "True"}]}`, ""},
		{`{"phase": "Unknown"}`, ""},
	} {
		if got := decode[*Pod](t, `{"status": `+c.status+`}`).Fate(); got != c.want {
			t.Errorf("%s: got %q, want %q", c.status, got, c.want)
		}
	}
}

// Service meshes and secret stores add init containers to every pod.
func TestAnInitContainerThatEndsWellIsNoTrouble(t *testing.T) {
	for status, fails := range map[string]bool{
		`{"initContainerStatuses": [{"name": "upload", "state": {"terminated": {"exitCode": 0}}}]}`:    false,
		`{"initContainerStatuses": [{"name": "mesh-init", "state": {"terminated": {"exitCode": 0}}}]}`: false,
		`{"initContainerStatuses": [{"name": "mesh-init", "state": {"terminated": {"exitCode": 1}}}]}`: true,
		`{"containerStatuses": [{"name": "command", "state": {"terminated": {"exitCode": 0}}}]}`:       true,
	} {
		if err := decode[*Pod](t, `{"status": `+status+`}`).trouble(); (err != nil) != fails {
			t.Errorf("%s: got %v", status, err)
		}
	}
}

func TestAWarningStandsUntilThePodMovesOn(t *testing.T) {
	events := []event{
		{"SandboxChanged", "it will be made again", "3"},
		{"FailedCreatePodSandBox", "the cause", "1"},
		{"FailedCreatePodSandBox", "what came of it", "2"},
	}
	if _, warning := readEvents(events); warning != "the cause" {
		t.Errorf("the warning is %q", warning)
	}
	if step, warning := readEvents(append(events, event{"Pulling", "", "4"})); step != "Pulling" || warning != "" {
		t.Errorf("the step is %q, and the warning %q", step, warning)
	}
}

func TestSelects(t *testing.T) {
	labels := map[string]string{"team": "a"}
	for text, want := range map[string]bool{
		`{}`:                             true,
		`{"matchLabels": {"team": "a"}}`: true,
		`{"matchLabels": {"other": ""}}`: false,
		`{"matchExpressions": [{"key": "team", "operator": "In", "values": ["b"]}]}`:    false,
		`{"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["a"]}]}`: false,
		`{"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]}`: true,
		`{"matchExpressions": [{"key": "app", "operator": "Exists"}]}`:                  false,
		`{"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}`:            true,
		`{"matchExpressions": [{"key": "app", "operator": "FromALaterVersion"}]}`:       true,
	} {
		if got := decode[selector](t, text).selects(labels); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestAComplaintIsOneShortLine(t *testing.T) {
	noisy := "E0101 10:00:00.1 1 memcache.go:265] \"Unhandled Error\"\nWarning: old\nerror: no\ngood " + strings.Repeat("é", 1000) + "\n"
	if got := complaint(noisy); !strings.HasPrefix(got, "no good é") || len(got) > 510 {
		t.Errorf("got %q", got)
	}
}
