package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func networkFlags(cmd *cobra.Command, o *ferry.Network) {
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Allow, "net", nil, "let the command reach `RULE`: HOST[:PORT], *.DOMAIN, packages, public or none")
	switchFlag(cmd, &o.Advisory, "net-advisory", "on a cluster that cannot enforce --net, run all the same")
	switchFlag(cmd, &o.Capture, "capture", "record whole requests and replies for ferry traffic")
	flags.StringVar(&o.UpstreamProxy, "upstream-proxy", "", "go out through the proxy at `URL`")
	flags.StringVar(&o.UpstreamCA, "upstream-ca", "", "also trust the certificates in `FILE`")
	flags.StringArrayVarP(&o.Publish, "publish", "p", nil, "put a port of the sandbox on this machine's loopback: `[LOCAL:]PORT`")
	flags.StringArrayVar(&o.Forward, "forward", nil, "put a port that this machine can reach on the sandbox's loopback: `[HOST:]PORT`")
}

// networkVerbs are the verbs of this file that stand at the top.
func (a *app) networkVerbs() []*cobra.Command { return []*cobra.Command{a.trafficVerb()} }

// summarizeNetwork says what was blocked.
func (v *voice) summarizeNetwork(r *ferry.Result) {
	if len(r.Blocked) == 0 {
		return
	}
	remedy := "`ferry traffic " + r.ID + "` says why"
	if len(r.Unblock) > 0 {
		remedy = "allow with --net " + strings.Join(r.Unblock[:min(len(r.Unblock), 5)], " --net ")
	}
	v.say("blocked %s; %s", some(r.Blocked, 5, itself), remedy)
}
