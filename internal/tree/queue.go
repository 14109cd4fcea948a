package tree

import "sync"

// A queue hands folders to a fixed set of workers. Most folders take
// microseconds, so a goroutine for each would cost more than its scan.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	waiting []folderJob
	busy    int
	err     error
}

type folderJob struct {
	folder   *Item
	selector Selector
}

// drain calls do for first and for each job that do appends to its slice,
// until there are none or one fails.
func drain(workers int, first folderJob, do func(folderJob, []folderJob) ([]folderJob, error)) error {
	q := queue{waiting: []folderJob{first}}
	q.changed.L = &q.mu
	var group sync.WaitGroup
	for range workers {
		group.Go(func() { q.work(do) })
	}
	group.Wait()
	return q.err
}

func (q *queue) work(do func(folderJob, []folderJob) ([]folderJob, error)) {
	var more []folderJob
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.err == nil && (len(q.waiting) > 0 || q.busy > 0) {
		if len(q.waiting) == 0 {
			q.changed.Wait()
			continue
		}
		job := q.waiting[len(q.waiting)-1]
		q.waiting = q.waiting[:len(q.waiting)-1]
		q.busy++
		q.mu.Unlock()
		var err error
		more, err = do(job, more[:0])
		q.mu.Lock()
		q.waiting = append(q.waiting, more...)
		q.busy--
		if q.err == nil {
			q.err = err
		}
		q.changed.Broadcast()
	}
}
