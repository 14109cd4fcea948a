package runs

import (
	"errors"
	"os"
)

// CreateFork puts on record a session that is a copy of another. Its trees keep the
// identities that they had there, and it does not become its checkout's last run.
func (h *Home) CreateFork(r *Run) error {
	if err := r.Apply(Sent{}); err != nil {
		return err
	}
	err := os.MkdirAll(r.dir, 0o700)
	if err == nil {
		err = r.Save()
	}
	if err != nil {
		return errors.Join(err, r.Apply(NotRecorded{}))
	}
	return h.EnlistAside(r)
}
