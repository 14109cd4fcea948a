// Command scanner shows how a tool builds on ferry: it puts the current checkout
// and a script of its own in a sandbox, runs commands there, and reads a report back.
//
//	scanner [IMAGE]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/ferry/ferry"
)

const script = "grep -rIl --exclude-dir=.git TODO . | sort >/tmp/report\n"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := scan(ctx, os.Args[1:])
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, err)
	if failure, ok := errors.AsType[*ferry.Error](err); ok {
		fmt.Fprintln(os.Stderr, failure.Hint)
		os.Exit(int(failure.Code))
	}
	os.Exit(1)
}

func scan(ctx context.Context, args []string) (err error) {
	client := &ferry.Client{Notify: func(event ferry.Event) { fmt.Fprintln(os.Stderr, event.Phase, event.Notice) }}
	options := ferry.Options{Files: []ferry.File{{Dest: "tools/scan.sh", Content: []byte(script)}}}
	if len(args) > 0 {
		options.Sandbox.Image = args[0]
	}
	session, err := client.Open(ctx, "scanner", options)
	if err != nil {
		return err
	}
	defer func() {
		// The session must end even if ctx has.
		_, downErr := session.Down(context.WithoutCancel(ctx))
		err = errors.Join(err, downErr)
	}()
	exit, err := session.Exec(ctx, ferry.ExecOptions{
		Command: []string{"sh", "/workspace/tools/scan.sh"},
		Streams: ferry.Streams{Stderr: os.Stderr},
	})
	if err != nil {
		return err
	} else if *exit.Code != 0 {
		return fmt.Errorf("the scan ended with exit code %d", *exit.Code)
	}
	report, err := session.ReadFile(ctx, "/tmp/report")
	if err == nil {
		_, err = os.Stdout.Write(report)
	}
	return err
}
