package cli

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
)

func (a *app) renewVerb() *cobra.Command {
	return &cobra.Command{
		Use: "renew [RUN]", Short: "Hand a detached run its agent's login whenever that is renewed here", Args: cobra.MaximumNArgs(1),
		Example: "  ferry renew &     # only after a restart: detaching starts it",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.client.RenewLogins(cmd.Context(), runArg(args))
		},
	}
}

// keepRenewing leaves `ferry renew` behind for a run that goes on with a login. It ends with the run.
func (a *app) keepRenewing(r *ferry.Result) {
	if r.State != ferry.Running || len(r.Logins) == 0 {
		return
	}
	self, err := os.Executable()
	if err == nil {
		renew := exec.Command(self, "renew", r.ID)
		renew.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err = renew.Start()
	}
	if err != nil {
		a.printer.warn("a renewed login will reach the run only while you are attached: %v", err)
	}
}
