package object

import (
	"runtime"

	"golang.org/x/sync/errgroup"
)

// resolveDeltas walks from each whole object down through the deltas that
// build on it, so that every entry is expanded once.
func (in *ingestion) resolveDeltas() error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, entry := range in.entries {
		if entry.kind == 0 {
			continue
		}
		if deltas := in.takeDeltas(entry); len(deltas) > 0 {
			group.Go(func() error {
				base, err := in.pack.expand(entry.offset, nil)
				if err != nil {
					return err
				}
				return in.resolve(deltas, entry.kind, base, 1)
			})
		}
	}
	return group.Wait()
}

func (in *ingestion) takeDeltas(base *ingested) []*ingested {
	in.mu.Lock()
	defer in.mu.Unlock()
	deltas := append(in.byOffset[base.offset], in.byID[base.id]...)
	delete(in.byID, base.id)
	return deltas
}

// resolve applies deltas to base, and then the deltas that build on those. It owns base, and releases it before
// descending into the last delta, so a straight chain of any length holds only two objects at once.
func (in *ingestion) resolve(deltas []*ingested, kind Kind, base *body, depth int) error {
	defer func() { in.pack.pool.recycle(base) }()
	for len(deltas) > 0 {
		if depth > maxDeltaDepth {
			return corrupt("a chain of deltas is too long")
		}
		delta := deltas[0]
		content, err := in.pack.expand(delta.offset, base)
		if err != nil {
			return err
		}
		if err := in.identify(delta, kind, content); err != nil {
			content.release()
			return err
		}
		deltas = deltas[1:]
		if len(deltas) == 0 {
			in.pack.pool.recycle(base)
			base = content
			deltas = in.takeDeltas(delta)
			depth++
		} else if err := in.resolve(in.takeDeltas(delta), kind, content, depth+1); err != nil {
			return err
		}
	}
	return nil
}
