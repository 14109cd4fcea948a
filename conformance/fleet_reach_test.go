//go:build linux

package conformance

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

func TestNodesAreAddedListedCheckedAndRemoved(t *testing.T) {
	w := fleetWorld(t)
	w.ownSSHHome()
	node := w.bootNode(sshbed.Options{})
	w.appendTo(w.sshConfig(), node.SSHConfig("alias"))
	w.ferry("nodes", "add", "big", "alias", "--role", "gpu", "--max-runs", "8").exits(0).says("added big", "the sandbox starts")
	w.run("echo new >file").exits(0)
	w.has("file", "new\n")
	if _, err := os.Stat(node.Home + "/.local/state/ferry/node"); err != nil || w.record("last").Node != "big" {
		t.Errorf("the run was on %s; the node's default folder: %v", w.record("last").Node, err)
	}
	running := w.pause("true")
	if n := w.fleet()["big"]; !n.Reachable || n.Runs != 1 || n.MaxRuns != 8 || n.CPUs == 0 || n.FreeBytes == 0 {
		t.Errorf("the node is %+v", n)
	}
	if table := w.ferry("nodes").exits(0).stdout; !strings.Contains(table, "1/8") || !strings.Contains(table, "gpu") {
		t.Errorf("nodes printed:\n%s", table)
	}
	running.wait().exits(0)
	w.ferry("doctor", "big").exits(0)

	w.ferry("nodes", "add", "locked", "stranger@alias").exits(0).says("cannot take a run yet", "ssh-add")
	if report := w.ferry("doctor", "locked").exits(80).stdout; !strings.Contains(report, "Permission denied") {
		t.Errorf("doctor printed:\n%s", report)
	}
	if n := w.fleet()["locked"]; n.Reachable || n.Error == nil {
		t.Errorf("the node is %+v", n)
	}
	w.ferry("nodes", "add", "keyless", "alias", "--identity", w.home+"/absent").exits(0)
	w.run("true", "--on", "keyless").exits(81).says("absent")
	for _, name := range []string{"locked", "keyless", "big"} {
		w.ferry("nodes", "rm", name).exits(0)
	}
	w.ferry("nodes", "--json").exits(0).prints("[]\n")
}

// registerHosts writes a registry in which the nodes have the given states, and are named by them.
func (w *world) registerHosts(nodes map[string]*sshbed.Node) {
	var hosts []string
	for state, node := range nodes {
		hosts = append(hosts,
			fmt.Sprintf(`{"name": "port%d", "state": %q, `+
				`"access": {"door": {"host": "127.0.0.1", "user": %q, "port": %[1]d, "identity_file": %[4]q}}}`,
				node.Port(), state, sshbed.User, node.Identity))
	}
	testbed.Write(w, w.home, map[string]string{"hosts.json": `{"hosts": [` + strings.Join(hosts, ",") + `]}`})
}

func TestOnlyReachableHostsOfTheRegistryAreContacted(t *testing.T) {
	w := fleetWorld(t)
	w.ownSSHHome()
	up, down := w.bootNode(sshbed.Options{}), w.bootNode(sshbed.Options{})
	w.appendTo(w.sshConfig(), "NoSuchOption yes")
	w.configure(`registry = "~/hosts.json"`)
	w.registerHosts(map[string]*sshbed.Node{"reachable": up, "maintenance": down})
	w.run("echo new >file").exits(0)
	w.has("file", "new\n")
	w.run("echo newer >file", "-d").exits(0)
	for _, verb := range []string{"nodes", "gc", "ls"} {
		w.ferry(verb).exits(0)
	}

	w.hangUp()
	before := up.Accepted()
	w.registerHosts(map[string]*sshbed.Node{"retired": up})
	w.ferry("ls").exits(0)
	w.ferry("gc").exits(0)
	w.ferry("wait").exits(80).says("registry")
	w.run("true").exits(80)
	if down.Accepted() != 0 || up.Accepted() != before {
		t.Errorf("hosts that are not reachable got %d and %d connections", down.Accepted(), up.Accepted()-before)
	}
	w.registerHosts(map[string]*sshbed.Node{"reachable": up})
	w.ferry("wait").exits(0)
	w.has("file", "newer\n")

	w.hangUp()
	otherKey, err := os.ReadFile(down.Identity + ".pub")
	w.check(err)
	testbed.Write(w, w.stateDir, map[string]string{"known_hosts": fmt.Sprintf("[127.0.0.1]:%d %s", up.Port(), otherKey)})
	w.run("true").exits(80).says("host key has changed")
}

func TestAJumpHostLeadsToANode(t *testing.T) {
	w := fleetWorld(t)
	node := w.bootNode(sshbed.Options{})
	// Port 22 is the server's in its own network, which only the jump host is in.
	w.appendTo(w.sshConfig(), node.SSHConfig("gate")+"Host inner\n ProxyJump gate\n Port 22")
	w.addNode("inner", node)
	w.run("echo new >file").exits(0)
	w.has("file", "new\n")
	if logins := strings.Count(node.Log(), "Accepted publickey"); logins != 2 {
		t.Errorf("%d logins, want one to each host", logins)
	}
}

func TestTheUsersSSHConfigCannotAddToTheConnection(t *testing.T) {
	w := fleetWorld(t)
	socket := w.base + "/agent"
	agent := w.start(testbed.Program(t, "ssh-agent"), "-D", "-a", socket)
	t.Cleanup(func() {
		_ = agent.cmd.Process.Kill()
		agent.wait()
	})
	_, err := agent.stdout.ReadString('\n')
	w.check(err)
	w.appendTo(w.sshConfig(),
		"RequestTTY force\nForwardAgent yes\nForwardX11 yes\nForwardX11Trusted yes\nRemoteCommand false\nEscapeChar ~\n"+
			"RemoteForward 4000 127.0.0.1:1\nPermitLocalCommand yes\nLocalCommand touch "+w.dir+"/local\nControlMaster no\n"+
			"SessionType none\nStdinNull yes\nForkAfterAuthentication yes")
	node := w.addNode("far", w.bootNode(sshbed.Options{Config: "X11Forwarding yes\nLogLevel DEBUG1"}))
	w.with("SSH_AUTH_SOCK="+socket, "DISPLAY="+w.base+"/display:0").run(`printf '\n~.\n'`).exits(0).prints("\n~.\n")
	w.lacks("local")
	if !strings.Contains(node.Log(), "request exec") {
		t.Fatalf("the server does not log requests:\n%s", node.Log())
	}
	for _, request := range []string{"pty-req", "auth-agent-req", "x11-req", "tcpip-forward"} {
		if strings.Contains(node.Log(), request) {
			t.Errorf("the node was asked for %s", request)
		}
	}
}

func TestALoginThatIsDroppedIsTriedAgain(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far").CutAfter(300)
	w.run("echo hello").exits(0).prints("hello\n")
}

func TestAnSSHTooOldForSomeOptionsStillWorks(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far")
	testbed.Write(w, w.home, map[string]string{"bin/ssh": "#!/bin/sh\n" +
		`case "$*" in *StdinNull*) echo "command-line: line 0: Bad configuration option: stdinnull" >&2; exit 255;; esac; exec ` +
		testbed.Program(t, "ssh") + ` "$@"`})
	w.check(os.Chmod(w.home+"/bin/ssh", 0o755))
	w.with("PATH=" + w.home + "/bin:" + binDir + ":/usr/bin:/bin").run("echo hello").exits(0).prints("hello\n")
}

func TestRunsShareAConnectionUntilTheAliasChanges(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	for range 3 {
		w.run("true").exits(0)
	}
	if node.Accepted() != 1 {
		t.Errorf("%d connections, want 1", node.Accepted())
	}
	moved := w.bootNode(sshbed.Options{})
	testbed.Write(w, "/", map[string]string{w.sshConfig(): moved.SSHConfig("far")})
	if w.run("true").exits(0); moved.Accepted() != 1 {
		t.Error("the run went to the alias's old address")
	}
}

func TestTenRunsAtOnceUploadTheProgramOnce(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far")
	var all []*process
	for i := range 10 {
		all = append(all, w.start(runArgs(fmt.Sprintf("echo %d >%[1]d", i), nil)...))
	}
	for i, p := range all {
		p.wait().exits(0)
		w.has(fmt.Sprint(i), fmt.Sprintln(i))
	}
	programs := w.globOnNode("bin/*")
	info, err := os.Stat(programs[0])
	if w.check(err); len(programs) != 1 || node.Carried() > info.Size()*3/2 {
		t.Errorf("%d bytes travelled for a program of %d, and the node has %q", node.Carried(), info.Size(), programs)
	}
}

// withGo returns the world with the test's Go and its caches, no network for it, and no ready node.
func (w *world) withGo() *world {
	out, err := exec.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE").Output()
	w.check(err)
	dirs := strings.Split(string(out), "\n")
	return w.with("FERRY_NODE=", "PATH="+binDir+":"+dirs[0]+"/bin:/usr/bin:/bin", "GOCACHE="+dirs[1], "GOMODCACHE="+dirs[2], "GOPROXY=off",
		"GOSUMDB=off")
}

// This fails if the embedded source lacks a package that the node imports.
func TestTheNodeIsCompiledOnceFromTheEmbeddedSource(t *testing.T) {
	w := fleetWorld(t)
	w.newNode("far")
	w.withGo().run("echo new >file").exits(0).says("compiling")
	w.has("file", "new\n")
	w.with("FERRY_NODE=").run("true").exits(0) // with no Go on the PATH
}

func TestANodeOfAnotherArchitectureGetsItsOwnProgram(t *testing.T) {
	w := fleetWorld(t)
	machine, want := "aarch64", elf.EM_AARCH64
	if runtime.GOARCH == "arm64" {
		machine, want = "x86_64", elf.EM_X86_64
	}
	shims := filepath.Join(binDir, "other-architecture")
	realGo, err := exec.LookPath("go")
	w.check(err)
	testbed.Write(w, shims, map[string]string{
		"uname": "#!/bin/sh\ncase $1 in -s) echo Linux;; -m) echo " + machine + ";; esac\n",
		// All that the node imports would take minutes to compile for a second architecture.
		"go": "#!/bin/sh\nrm cmd/ferry-node/*.go; echo 'package main; func main() {}' >cmd/ferry-node/main.go; exec " + realGo + ` "$@"`,
	})
	w.check(errors.Join(os.Chmod(shims+"/uname", 0o755), os.Chmod(shims+"/go", 0o755)))
	w.addNode("far", w.bootNode(sshbed.Options{Config: "SetEnv PATH=" + shims + ":/usr/bin:/bin"}))
	// FERRY_NODE is for this machine, so it must be passed over. Whether the
	// node can then run what it gets depends on an emulator.
	program, _ := nodeProgram()
	w.withGo().with("FERRY_NODE="+program, "PATH="+binDir+":"+shims+":/usr/bin:/bin").run("true").says("compiling")
	programs := w.globOnNode("bin/*")
	if len(programs) != 1 {
		t.Fatalf("the node has %q", programs)
	}
	file, err := elf.Open(programs[0])
	w.check(err)
	defer func() { _ = file.Close() }()
	if file.Machine != want || file.Section(".interp") != nil {
		t.Errorf("the program is for %v, or is not static", file.Machine)
	}
}

// installTool puts a program named tool in a folder of the node's home that is on no PATH.
func (w *world) installTool(node *sshbed.Node, dir string) {
	testbed.Write(w, node.Home, map[string]string{dir + "/tool": "#!/bin/sh\necho " + dir + "\n"})
	w.check(os.Chmod(filepath.Join(node.Home, dir, "tool"), 0o755))
}

func TestAnyChattyLoginShellWorksAndGivesItsPath(t *testing.T) {
	for shell, files := range map[string]map[string]string{
		"bash": {
			".bash_profile": ". ~/.bashrc",
			".bashrc":       "printf Welcome; echo noise >&2\ncase $- in *i*) PATH=$HOME/managed:$PATH; echo >>~/asked;; esac",
		},
		"fish": {
			".config/fish/config.fish": "printf Welcome\nif status is-interactive; set -x PATH $HOME/managed $PATH; echo >>~/asked; end",
		},
		"tcsh": {".cshrc": "printf Welcome\n", ".login": "setenv PATH $HOME/managed:$PATH\necho >>~/asked\n"},
	} {
		t.Run(shell, func(t *testing.T) {
			w := fleetWorld(t)
			node := w.addNode("far", w.bootNode(sshbed.Options{Shell: testbed.Program(t, shell)}))
			testbed.Write(w, node.Home, files)
			w.installTool(node.Node, "managed")
			w.sh(fmt.Sprint("chown -R ", sshbed.UID, " ", node.Home))
			for range 2 {
				w.ferry("run", "--", "tool").exits(0).prints("managed\n")
			}
			if asked, _ := os.ReadFile(node.Home + "/asked"); len(asked) != 1 {
				t.Errorf("the shell was asked %d times", len(asked))
			}
		})
	}
}

// sshd takes input only a round trip after the command, so needing none saves one.
func TestTheFirstRequestIsAnsweredWithoutInput(t *testing.T) {
	w := fleetWorld(t)
	node := w.addNode("far",
		w.bootNode(sshbed.Options{Config: `ForceCommand test -e deaf && exec </dev/null; eval "$SSH_ORIGINAL_COMMAND"`}))
	w.run(`test -z "$FERRY_FIRST_REQUEST"`).exits(0)
	testbed.Write(w, node.Home, map[string]string{"deaf": ""})
	if n := w.fleet()["far"]; !n.Reachable {
		t.Errorf("the node is %+v", n.Error)
	}
}

func TestAnOddDirAndALongRequestAvoidTheCommandLine(t *testing.T) {
	w := fleetWorld(t)
	node := w.bootNode(sshbed.Options{Shell: testbed.Program(t, "tcsh")})
	const odd = `it's "$odd" \ !`
	w.appendTo(w.sshConfig(), node.SSHConfig("far"))
	w.configure(fmt.Sprintf("[nodes.far]\nssh = 'far'\nssh_config = %q\ndir = %q\npath = %q",
		w.sshConfig(), "~/"+odd, strings.Repeat("/usr/bin:", 1000)+"/bin"))
	w.run("echo hello").exits(0).prints("hello\n")
	_, err := os.Stat(filepath.Join(node.Home, odd, "node"))
	w.check(err)
}

func TestAShellThatHangsIsGivenUpOn(t *testing.T) {
	w := fleetWorld(t)
	testbed.Write(w, w.newNode("far").Home, map[string]string{".profile": "sleep 1000"})
	w.run("echo hello").exits(0).prints("hello\n")
}

func TestThePathInTheConfigBeatsTheShells(t *testing.T) {
	w := fleetWorld(t)
	node := w.newNode("far", `path = "~/chosen:/usr/bin:/bin"`)
	testbed.Write(w, node.Home, map[string]string{".profile": "PATH=$HOME/managed:$PATH"})
	w.installTool(node.Node, "managed")
	w.installTool(node.Node, "chosen")
	w.ferry("run", "--", "tool").exits(0).prints("chosen\n")
}

func TestANoexecHomeIsAnErrorThatNamesDir(t *testing.T) {
	w := fleetWorld(t)
	w.addNode("far", w.bootNode(sshbed.Options{NoexecHome: true}))
	w.run("true", "--on", "far").exits(80).says("noexec", "`dir`")
	w.run("true").exits(80).says("noexec", "`dir`")
}
