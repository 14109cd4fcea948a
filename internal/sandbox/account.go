//go:build linux

package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	hostname     = "ferry"
	guestName    = "ferry"
	fallbackHome = "/home/" + guestName
	nodeProfile  = ferryDir + "/profile"
)

// account is the node's user.
type account struct {
	name, shell string
	homes       []string // $HOME and the one in /etc/passwd, where they are set
}

func currentAccount() account {
	const nameField, uidField, homeField, shellField = 0, 2, 5, 6
	entry := make([]string, shellField+1)
	passwd, _ := os.ReadFile("/etc/passwd")
	uid := strconv.Itoa(os.Geteuid())
	for line := range strings.SplitSeq(string(passwd), "\n") {
		if fields := strings.Split(line, ":"); len(fields) == len(entry) && fields[uidField] == uid {
			entry = fields
			break
		}
	}
	a := account{name: cmp.Or(entry[nameField], os.Getenv("USER")), shell: cmp.Or(os.Getenv("SHELL"), entry[shellField])}
	if a.name == "" || a.name == "root" || a.name == "nobody" || !fitsPasswd(a.name) {
		a.name = guestName
	}
	for _, home := range []string{os.Getenv("HOME"), entry[homeField]} {
		if filepath.IsAbs(home) {
			a.homes = append(a.homes, filepath.Clean(home))
		}
	}
	return a
}

func fitsPasswd(field string) bool { return !strings.ContainsAny(field, ":\n") }

// shellInside returns the user's shell, if it is one and is shown.
func (a account) shellInside(v *view) string {
	for _, shell := range []string{a.shell, "/bin/bash"} {
		name := filepath.Base(shell)
		if name == "nologin" || name == "false" || !fitsPasswd(shell) || !inSystemFolder(shell) {
			continue
		}
		if resolved, ok := resolve(shell); ok && v.shows(resolved) {
			return shell
		}
	}
	return "/bin/sh"
}

// etcFiles returns what replaces the node's files of the same names in /etc.
func etcFiles(name, home, shell string, user Owner) map[string]string {
	group := fmt.Sprintf("%s:x:%d:\nnogroup:x:65534:\n", name, user.GID)
	if user.GID != 0 {
		group = "root:x:0:\n" + group
	}
	return map[string]string{
		"passwd": "root:x:0:0:root:/root:/bin/sh\n" +
			fmt.Sprintf("%s:x:%d:%d::%s:%s\n", name, user.UID, user.GID, home, shell) +
			"nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
		"group":    group,
		"hostname": hostname + "\n",
		"hosts":    "127.0.0.1 localhost\n127.0.1.1 " + hostname + "\n::1 localhost ip6-localhost ip6-loopback\n",
		"profile": `# The system's profile may reset PATH, which would lose the lent toolchains.
ferry_path=$PATH
if [ -r ` + nodeProfile + ` ]; then . ` + nodeProfile + `; fi
export PATH="$ferry_path"
unset ferry_path
`,
	}
}
