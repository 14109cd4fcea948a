package cli

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/toolchain"
)

// networkVerbs are the verbs of this file that stand at the top.
func (a *app) networkVerbs() []*cobra.Command {
	return []*cobra.Command{a.allowVerb(), a.portVerb(), a.trafficVerb()}
}

// summarizeNetwork says what gave no answer, and what was blocked.
func (p *printer) summarizeNetwork(r *ferry.Result) {
	const mostMisses = 3
	told := map[string]bool{}
	for _, miss := range r.Unreached {
		if told[miss.Host] {
			continue // in another attempt
		} else if len(told) == mostMisses {
			p.say("could not reach more hosts, which `ferry traffic` lists")
			break
		}
		told[miss.Host] = true
		p.say("could not reach %s: %s", miss.Host, miss.Reason)
	}
	if len(r.Allowed) > 0 && r.Finished {
		p.say("allowed while it ran: %s; the next run needs --net for that", some(r.Allowed, 5, itself))
	}
	if len(r.Blocked) == 0 {
		return
	}
	p.say("blocked %s; %s", some(r.Blocked, 5, itself), remedyFor(r))
	if slices.Contains(r.Loosened, "--docker") && slices.Contains(r.Blocked, protocol.DockerHub) {
		p.say("a pull from Docker Hub needs further hosts; the rule `packages` allows them all")
	}
}

// remedyFor says how to allow the hosts that are blocked: at once if the sandbox is still up, and else in the next run.
func remedyFor(r *ferry.Result) string {
	var rules []string
	for _, rule := range r.Unblock[:min(len(r.Unblock), 5)] {
		rules = append(rules, toolchain.Quote(rule))
	}
	isPull := r.Session != "" && r.Name == ""
	switch {
	case len(rules) == 0:
		return "`ferry traffic " + r.ID + "` says why"
	case isPull:
		return "allow with `ferry allow " + toolchain.Quote(r.Session) + " " + strings.Join(rules, " ") + "`"
	case r.State == ferry.Running && !r.Finished:
		return "allow with `ferry allow " + r.ID + " " + strings.Join(rules, " ") + "`"
	}
	return "allow with --net " + strings.Join(rules, " --net ")
}

func showNetwork(out *table, r *ferry.Result) {
	for _, rule := range r.Allowed {
		out.row("allowed", rule)
	}
	for _, rule := range r.Revoked {
		out.row("revoked", rule)
	}
	for _, host := range r.Blocked {
		out.row("blocked", host)
	}
	if len(r.Blocked) > 0 && !r.Finished {
		out.row("", remedyFor(r))
	}
}

func (a *app) sessionPortVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "port NAME [[LOCAL:]PORT]", Short: "Put a port of the session on this machine's loopback, until Ctrl-C",
		Args: cobra.RangeArgs(1, 2),
		Long: `Put a port of the session on this machine's loopback, until Ctrl-C. A LOCAL of 0
picks a free one. The session's own -p and --forward are open meanwhile too.`,
		Example: "  ferry session port dev 3000\n  ferry session port dev 0:3000 --json",
	}
	return a.onSession(cmd, func(s *ferry.Session, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return s.Port(ctx, runArg(args), func(address string) {
			if a.asJSON {
				printLine(map[string]string{"name": s.Name, "address": address})
			} else if address != "" {
				fmt.Println(address)
			}
			a.printer.say("the ports of session %s are open; Ctrl-C closes them", s.Name)
		})
	})
}
