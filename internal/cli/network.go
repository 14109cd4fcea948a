package cli

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

// networkVerbs are the verbs of this file that stand at the top.
func (a *app) networkVerbs() []*cobra.Command { return []*cobra.Command{a.trafficVerb()} }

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
	if len(r.Blocked) == 0 {
		return
	}
	remedy := "`ferry traffic " + r.ID + "` says why"
	if len(r.Unblock) > 0 {
		remedy = "allow with --net " + strings.Join(r.Unblock[:min(len(r.Unblock), 5)], " --net ")
	}
	p.say("blocked %s; %s", some(r.Blocked, 5, itself), remedy)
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
