package follow

import (
	"context"
	"errors"
	"io/fs"

	"github.com/ferry/ferry/internal/call"
	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
)

// Traffic returns the log of a run's proxy so far, oldest first.
func Traffic(ctx context.Context, c *call.Call, run *runs.Run) ([]egress.Entry, error) {
	log, err := attachment(ctx, c, run, protocol.TrafficLog)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if report := run.Reports.Network; report.Uncaptured+report.Unlogged > 0 {
		c.Notice("the log was full: %d exchanges lack their content, and %d are missing", report.Uncaptured, report.Unlogged)
	}
	return egress.ReadLog(log)
}
