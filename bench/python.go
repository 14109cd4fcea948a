//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func init() {
	register(suite{name: "python", title: "From Python", rank: 55, measure: fromPython})
}

const sessionCount = 100

func fromPython(l *lab) {
	_, err := exec.LookPath("python3")
	need(err)
	l.env = append(l.env,
		"PATH="+filepath.Dir(l.ferry)+":"+os.Getenv("PATH"), "PYTHONPATH="+l.module+"/sdk/python/src", "PYTHONDONTWRITEBYTECODE=1")
	l.startDocker()
	tree := l.generated(100)
	l.run(tree, "docker", "run", "--detach", "--name", "standing", benchImage, "sleep", "100000")

	inDocker := []string{"FERRY_SANDBOX=docker", "FERRY_IMAGE=" + benchImage}
	l.pythonCalls(tree, "in Docker", inDocker)
	l.pythonCalls(tree, "in the built-in sandbox", nil)
	l.pythonSessions(tree, "in Docker", inDocker)
	l.pythonSessions(tree, "in the built-in sandbox", nil)
}

func (l *lab) pythonCalls(tree, where string, env []string) {
	took := l.python(tree, env, "calls", strconv.Itoa(5*l.rounds), "standing")
	l.versus("an exec of `true`, "+where, seconds(took["exec"]), seconds(took["docker"]), "`docker exec`", 0.1)
	l.versus("a read of 1 KiB, "+where, seconds(took["read"]), seconds(took["docker"]), "`docker exec`", 0.1)
	l.versus("the first read after a pause, "+where, seconds(took["first read"]), seconds(took["docker"]), "`docker exec`", 0.1)
}

func (l *lab) pythonSessions(tree, where string, env []string) {
	figures := l.python(tree, env, "sessions", strconv.Itoa(sessionCount))
	measure := fmt.Sprintf("%d sessions at once, %s: open, write, exec and end", sessionCount, where)
	l.row(measure, ms(seconds(figures["took"])), "", fmt.Sprintf("%g errors", figures["errors"]), "no error", figures["errors"] == 0)
}

// python runs python.py, shows what else that has printed, and returns the figures in its last line.
func (l *lab) python(tree string, env []string, args ...string) (figures map[string]float64) {
	command := append(append([]string{"env"}, env...), "python3", l.module+"/bench/python.py")
	out, _ := l.run(tree, append(command, args...)...)
	last := strings.LastIndex(strings.TrimSpace(out), "\n") + 1
	fmt.Fprint(os.Stderr, out[:last])
	must(json.Unmarshal([]byte(out[last:]), &figures))
	return figures
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }
