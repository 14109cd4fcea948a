package tree

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// InParallel calls work(0) to work(count-1) on at most the given number of goroutines, and stops at the first
// error.
func InParallel(ctx context.Context, workers, count int, work func(int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	loop := func() error {
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := work(i); err != nil {
				return err
			}
		}
		return nil
	}
	workers = min(workers, count)
	if workers <= 1 {
		err := loop()
		_ = group.Wait() // no goroutine was started; this only releases ctx
		return err
	}
	for range workers {
		group.Go(loop)
	}
	return group.Wait()
}
