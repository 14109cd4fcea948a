package config

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func (h home) nodes() []Node {
	h.Helper()
	nodes, err := h.mustLoad().Nodes()
	h.check(err)
	return nodes
}

func (h home) read(name string) string {
	h.Helper()
	content, err := os.ReadFile(h.path(name))
	h.check(err)
	return string(content)
}

func TestParseDestination(t *testing.T) {
	for text, want := range map[string]string{
		"big": " big 0", "dev@10.0.0.5:2222": "dev 10.0.0.5 2222", "ssh://dev@h/": "dev h 0", "a@corp@h": "a@corp h 0",
		"[::1]": " ::1 0", "me@[fe80::1%eth0]:22": "me fe80::1%eth0 22",
	} {
		if user, host, port, err := ParseDestination(text); err != nil || fmt.Sprint(user, " ", host, " ", port) != want {
			t.Errorf("%q: %q %q %d, %v", text, user, host, port, err)
		}
	}
	for _, text := range []string{
		"", "-v", "me@-v", "-v@h", "@h", "me@", "h:", "h:0", "h:65536", "h:+22", "h:/path", "::1", "[::1", "[::1]22", "[h]",
		"a b", "h\n", "h;a", "$(a)@h", "[fe80::1%$(a)]", "http://h", "me:marked@h",
	} {
		if _, _, _, err := ParseDestination(text); err == nil || strings.Contains(err.Error(), "marked") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

const hosts = "\ufeff" + `{"version": 3, "hosts": [
	{"name": "c", "state": "reachable", "roles": ["ci", "gpu"], "access": {
		"tailscale_ip": {"host": "c.example", "user": "dev", "port": 2222, "identity_file": "~/key", "note": 1},
		"lan": {"host": "::1", "port": "23"}, "console": "by hand"}},
	{"name": "a", "state": "reachable", "roles": ["ci"], "access": {"wan": {"host": "a.example", "user": "dev", "identity_file": "key"}}},
	{"name": "-down", "state": "retired", "access": {"wan": {"host": "-v"}}}
]}`

func TestNodesOfConfigAndRegistry(t *testing.T) {
	h := newHome(t, map[string]string{"hosts.json": hosts, userFile: `registry = "~/hosts.json"
		[nodes.b]
		ssh = "big"
		identity = "~/.ssh/fleet"
		ssh_config = "ssh.conf"
		dir = "~/ferry"
		path = "~/bin"
		roles = ["gpu"]
		max_runs = 8`})
	h.equal(h.nodes(), []Node{
		{Name: "a", SSH: "dev@a.example:22", Identity: h.path("key"), SSHConfig: "none", Roles: []string{"ci"}, Registry: true},
		{
			Name: "b", SSH: "big", Identity: h.path(".ssh/fleet"), SSHConfig: h.path(".config/ferry/ssh.conf"),
			Dir: "~/ferry", Path: "~/bin", Roles: []string{"gpu"}, MaxRuns: 8,
		},
		{Name: "c", SSH: "dev@c.example:2222", Identity: h.path("key"), SSHConfig: "none", Roles: []string{"ci", "gpu"}, Registry: true},
	})
}

func TestANodesAddress(t *testing.T) {
	for keys, want := range map[string]Node{
		`address = "ssh://dev@big:22/"`: {Name: "a", SSH: "dev@big:22"},
		`address = "other://big"`:       {Name: "a", Address: "other://big"},
	} {
		h := newHome(t, map[string]string{userFile: "[nodes.a]\n" + keys})
		h.equal(h.nodes(), []Node{want})
	}
	for want, node := range map[string]Node{
		"both ssh and address":      {SSH: "big", Address: "other://big"},
		"has no scheme":             {Address: "big"},
		"a cluster cannot be":       {Address: "k8s://prod/ml"},
		"is not an SSH destination": {Address: "ssh://-v"},
	} {
		if err := node.checkAddress(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", node, err, want)
		}
	}
}

func TestChoosingRegistryHosts(t *testing.T) {
	for settings, want := range map[string][]string{
		"door = 'lan'":                  {"[::1]:23"},
		"require_roles = ['ci', 'gpu']": {"dev@c.example:2222"},
		"require_roles = ['tpu']":       nil,
		"nodes.a.ssh = 'mine'":          {"mine", "dev@c.example:2222"},
	} {
		h := newHome(t, map[string]string{"hosts.json": hosts, userFile: "registry = '~/hosts.json'\n" + settings})
		var got []string
		for _, node := range h.nodes() {
			got = append(got, node.SSH)
		}
		h.equal(got, want)
		h.equal(h.mustLoad().HasNodes(), true)
	}
}

func TestABadRegistryFailsOnlyWhenRead(t *testing.T) {
	edited := func(old, replacement string) string { return strings.Replace(hosts, old, replacement, 1) }
	for content, want := range map[string]string{
		"{\n,":                              "hosts.json:2: not a registry",
		"{}":                                `no "hosts"`,
		edited(`["ci"]`, `"ci"`):            "hosts.json:5: not a registry",
		edited(`"c"`, `"any"`):              "a meaning of its own",
		edited(`"c"`, `"a"`):                "two reachable hosts",
		edited(`"c"`, `"c\u001b"`):          "cannot be a node's name",
		edited(`"c.example"`, `"-v"`):       "not an SSH destination",
		edited(`"c.example"`, `"me@c"`):     "is not a host",
		edited(`"dev"`, `"-v"`):             "not an SSH destination",
		edited(`2222`, `true`):              "access entry",
		edited(`"~/key"`, `"a\nb"`):         "control character",
		`{"hosts":[{"state":"reachable"}]}`: "no reachable host has the door",
	} {
		h := newHome(t, map[string]string{"hosts.json": content, userFile: "registry = '~/hosts.json'"})
		_, err := h.mustLoad().Nodes()
		h.refused(err, want)
	}
}

func TestAddThenRemoveKeepsTheFile(t *testing.T) {
	const text = "# mine\n[run]   # defaults\n  hold   = true\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for original, saved := range map[string]string{
		"": "", text: text, crlf: crlf, "\ufeff" + crlf: crlf, inUTF16(t, unicode.LittleEndian, crlf): crlf,
	} {
		h := newHome(t, map[string]string{"dotfiles/ferry.toml": original, ".config/ferry/other": ""})
		h.check(os.Chmod(h.path("dotfiles/ferry.toml"), 0o640))
		h.check(os.Symlink("../../dotfiles/ferry.toml", h.path(userFile)))
		t.Chdir(h.dir)

		node := Node{
			Name: "a.b", SSH: "dev@h:2", Identity: "key", SSHConfig: "none", Dir: `~/a "b"\`, Roles: []string{"x", "é"}, MaxRuns: 2,
		}
		h.check(AddNode(node))
		node.Identity = h.path("key")
		h.equal(h.nodes(), []Node{node})
		added := h.read("dotfiles/ferry.toml")
		if bare := strings.ReplaceAll(added, "\r\n", ""); strings.Contains(original, "\r") && strings.Contains(bare, "\n") {
			t.Errorf("mixed line endings: %q", added)
		}
		h.refused(AddNode(node), "already")

		h.check(RemoveNode("a.b"))
		h.equal(h.read("dotfiles/ferry.toml"), saved)
		info, err := os.Stat(h.path("dotfiles/ferry.toml"))
		h.check(err)
		h.equal(info.Mode(), os.FileMode(0o640))
		h.refused(RemoveNode("a.b"), "no node named")
	}
}

func TestRemoveNodeTakesOnlyItsOwnLines(t *testing.T) {
	for before, after := range map[string]string{
		"[nodes.a] # old\nssh = '-v'\nroles = [\n  # why\n  'x',\n]\n\n# about b\n[nodes.b]\nssh = 'h'": "# about b\n[nodes.b]\nssh = 'h'",
		"[run]\n\n[ nodes . 'a' ]\nssh = 'h'\n\n[gc]\n":                                                 "[run]\n\n[gc]\n",
		"[nodes]\na = {ssh = 'h'}\nab.ssh = 'h'\n":                                                      "[nodes]\nab.ssh = 'h'\n",

		"[nodes.b]\ndir = '''\n[nodes.a]\n'''\n[nodes.a]\nssh = 'h'": "[nodes.b]\ndir = '''\n[nodes.a]\n'''\n",
	} {
		h := newHome(t, map[string]string{userFile: before})
		h.check(RemoveNode("a"))
		h.equal(h.read(userFile), after)
	}
}

func TestARefusedEditChangesNothing(t *testing.T) {
	const inline = "nodes = {a = {ssh = 'h'}}\n"
	h := newHome(t, map[string]string{userFile: inline})
	h.refused(RemoveNode("a"), "cannot edit")
	h.refused(AddNode(Node{Name: "b", SSH: "h"}), "cannot edit")
	h.refused(AddNode(Node{Name: "any", SSH: "h"}), "a meaning of its own")
	h.refused(AddNode(Node{Name: "b", SSH: "-v"}), "not an SSH destination")
	h.refused(AddNode(Node{Name: "b", SSH: "h", Dir: "a\nb"}), "control character")
	h.check(os.Chmod(h.path(userFile), 0o444))
	h.refused(RemoveNode("a"), "read-only")
	h.equal(h.read(userFile), inline)
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	h := newHome(t, nil)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			if err := AddNode(Node{Name: fmt.Sprint("n", i), SSH: "h"}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	h.equal(len(h.nodes()), 8)
}

func FuzzDocument(f *testing.F) {
	f.Add("# a\n[run]\nallow = ['a']\nmax_size = '1.5G'\n\n[nodes.a] # b\nssh = 'me@[::1]:2'\n")
	f.Add("nodes = {a = {ssh = 'h'}}\n[[gc.a.b.c]]\nd.e = 1")
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := parseDocument("config.toml", []byte(text))
		if err == nil {
			if _, exists := apartFrom(doc.values, "a"); exists {
				doc.without([]string{"nodes", "a"})
			}
			err = new(Config).applyUser(doc)
		}
		if err != nil {
			home{T: t}.refused(err, "config.toml")
		}
	})
}
