package ferry

import (
	"context"
	"io"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/sshserver"
)

// SSHConfig returns a block for the user's ssh config, after which `ssh RUN.ferry` enters a live run. The block
// has ssh start proxy, with the host's name as one more argument. That program must call [Client.ServeSSH].
func (c *Client) SSHConfig(ctx context.Context, proxy []string) (block string, err error) {
	err = c.anywhere(ctx, func(k *call.Call) error {
		block, err = sshserver.Config(k.Home.Dir, proxy)
		return err
	})
	return block, err
}

// ServeSSH speaks SSH on in and out for the live run that host names, as RUN.ferry or RUN. It serves shells, commands,
// SFTP and local forwards, and asks for no login, so only the user may hold the streams. It returns when the client
// leaves or ctx ends, and neither is an error. It writes nothing unless it has reached the run.
func (c *Client) ServeSSH(ctx context.Context, host string, in io.Reader, out io.Writer) error {
	return c.anywhere(ctx, func(k *call.Call) error { return sshserver.Serve(ctx, k, host, in, out) })
}
