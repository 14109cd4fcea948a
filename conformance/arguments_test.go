//go:build linux

package conformance

import "testing"

func TestAReportIsNotWrittenThroughALinkThatTheCommandMade(t *testing.T) {
	w := locally(t)
	w.commit("echo .env >.gitignore; echo A=1 >.env; mkdir ~/lib; echo mine >~/lib/file; ln -s kept.json ~/link.json")
	w.run("ln -s .env report.json; ln -s .envrc later.json", "--report", "report.json").exits(0)
	w.run("true", "-n", "1", "--report", "later.json").exits(0)
	w.run("ln -s file ../lib/report.json", "--source", "../lib", "--report", "../lib/report.json").exits(0)
	w.has(".env", "A=1\n")
	w.lacks(".envrc")
	w.has("../lib/file", "mine\n")
	w.run("true", "--report", "../link.json").exits(0)
	w.sh("for report in report.json later.json ~/lib/report.json ~/kept.json; do grep -q exit_code $report; done")
}
