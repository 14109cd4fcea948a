//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/docker"
	"github.com/ferry/ferry/internal/sandbox/subid"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// dockerStore returns the folder of the sandbox's own engine, or "" if it has none.
func (r *run) dockerStore() string {
	if !r.request.Start.Sandbox.Docker {
		return ""
	}
	return r.trees.Workspace.DockerStore()
}

// startDocker returns when the sandbox's own engine answers, if it is to have one.
func (r *run) startDocker(ctx context.Context, live *liveSandbox) error {
	if r.dockerStore() == "" {
		return nil
	}
	defer r.timings.begin("docker")()
	live.afterEnd = r.reclaim
	if r.origin != nil {
		r.reclaim() // root's copy has kept the owners, and the containers that were those users are not here
		r.notices.add("the fork has a Docker engine of its own, without the session's images, containers and volumes")
	}
	trust := filepath.Join(r.folder.Shown(), docker.TrustFile)
	if err := os.WriteFile(trust, []byte(strings.Join(live.gateway.TrustEnv(), "\n")), 0o644); err != nil {
		return err
	}
	lookups, err := live.box.ListenForLookupsAt(netip.MustParseAddr(docker.BridgeAddress))
	if err == nil {
		err = live.gateway.ServeContainers(lookups)
	}
	if err != nil {
		return fault.New(fault.Uncontained, "--docker cannot lead containers to the proxy: %w", err).
			WithHint("on the node: sudo modprobe -a nf_tables nft_chain_nat nft_redir nft_nat nft_fib_ipv4")
	}
	if err := callEngine(ctx, live.box, "docker", "version"); err != nil {
		hint := "it needs a state folder on ext4, XFS or Btrfs, and the modules overlay, bridge, veth and nft_compat"
		if spec := r.request.Start.Sandbox; spec.Pids > 0 || spec.Memory > 0 {
			hint = "--pids and --memory hold for the engine too, so try more; otherwise " + hint
		}
		return fault.New(fault.Uncontained, "--docker cannot start its engine: %w", err).WithHint("%s", hint)
	}
	return nil
}

// hasMoreThanImages reports whether the sandbox's engine may have a container, a volume or a network.
func hasMoreThanImages(box *sandbox.Sandbox) bool {
	const lists = `found=$(docker ps -aq && docker volume ls -q && docker network ls -qf type=custom) && test -z "$found"`
	return callEngine(context.Background(), box, "sh", "-c", lists) != nil
}

// callEngine runs a command inside that calls the engine with its own client. The keeper starts the engine for the first one.
func callEngine(ctx context.Context, box *sandbox.Sandbox, args ...string) error {
	const patience, mostOutput = 2 * time.Minute, 700
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	// The private home is left out, since an earlier command may have left settings there.
	env := []string{"PATH=" + sys.SystemPath + ":" + sys.Getenv(box.Env(), "PATH"), "HOME=/nonexistent", docker.HostVariable}
	client, err := box.Run(sandbox.Command{Args: args, Env: env, Stderr: writer})
	_ = writer.Close()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		_ = client.Kill()
		_ = reader.Close()
	})()
	said, _ := io.ReadAll(io.LimitReader(reader, mostOutput))
	code, err := client.Wait()
	switch {
	case err != nil || code == 0:
		return err
	case ctx.Err() != nil:
		return errors.New("it does not answer")
	}
	return errors.New(strings.Join(strings.Fields(string(said)), " "))
}

// reclaim makes what containers have written the command's own, for the next run and for whatever reads the workspace later.
// The capture does not depend on it, since this process may read those files anyway.
func (r *run) reclaim() {
	w := r.trees.Workspace
	for _, folder := range w.WrittenByCommands() {
		if subid.Reclaim(folder, sandbox.Owner(w.Identity.Host)) != nil {
			w.Retire()
		}
	}
}
