package sshserver

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ferry/ferry/internal/fault"
)

// block takes the ProxyCommand and the file of known hosts.
//
// ssh puts the host's name into a shell command as it stands. It is in single quotes there, and a
// name that has such a quote does not match. A shared connection would keep a session from idling,
// and hide what the ProxyCommand prints. The last line gives the rest of the user's file back to all hosts.
const block = `# ssh RUN` + suffix + ` enters a live run of ferry. Printed by ferry ssh-config.
Host *` + suffix + ` "!*'*"
    ProxyCommand %s '%%h'
    HostKeyAlias ` + keyAlias + `
    UserKnownHostsFile %s
    StrictHostKeyChecking yes
    CheckHostIP no
    UpdateHostKeys no
    ForwardAgent no
    ForwardX11 no
    ControlPath none
Host *
`

// Config returns the block for the user's ssh config, and makes the host key. The
// block has ssh start the program and arguments of proxy, followed by the host's name.
func Config(stateDir string, proxy []string) (string, error) {
	if len(proxy) == 0 {
		return "", fault.New(fault.Usage, "there is no command for ssh to start").WithHint("name a program that serves SSH for ferry")
	}
	knownHosts := knownHostsPath(stateDir)
	for _, text := range append(slices.Clip(proxy), knownHosts) {
		// In a file's name, ssh replaces ${NAME}, and has no way to escape that.
		if strings.ContainsFunc(text, unicode.IsControl) || text == knownHosts && strings.Contains(text, "${") {
			return "", fault.New(fault.Usage, "an ssh config cannot hold %q", text).
				WithHint("use a path with no control character and no ${")
		}
	}
	if _, err := loadHostKey(stateDir); err != nil {
		return "", err
	}
	words := make([]string, len(proxy))
	for i, word := range proxy {
		words[i] = quoteForShell(word)
	}
	escape := strings.NewReplacer("%", "%%").Replace
	quotedPath := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(knownHosts) + `"`
	return fmt.Sprintf(block, escape(strings.Join(words, " ")), escape(quotedPath)), nil
}

// quoteForShell keeps backslashes outside the quotes, since fish and ssh's own parser read them inside too.
func quoteForShell(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-=:"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(word) + "'"
}
