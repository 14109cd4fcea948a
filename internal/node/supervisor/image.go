//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// What a set-up or a session has changed in its container's image is kept as a file beside the workspace or the replica
// that has the rest of its work. So it flows only where that does, and goes when that goes. No engine stores any of it.

// imageChanges is that file, in the folder of a workspace or a replica.
func imageChanges(dir string) string { return filepath.Join(dir, "image-changes") }

// saveImage does nothing in a sandbox that has no image. The sandbox must be paused, or have no process.
func (s *liveSandbox) saveImage(dir string) error {
	if !s.box.CarriesImage() {
		return nil
	}
	part := imageChanges(dir) + ".part"
	file, err := os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(part)
	if err := errors.Join(s.box.SaveImage(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(part, imageChanges(dir))
}

// restoreImage makes the changes that are saved in dir. It does nothing in a sandbox that has no image.
func (s *liveSandbox) restoreImage(dir string) error {
	if !s.box.CarriesImage() {
		return nil
	}
	file, err := os.Open(imageChanges(dir))
	if err != nil {
		return err
	}
	defer file.Close()
	return s.box.RestoreImage(file)
}

// tracked lists the trees that lie in the image.
func (s *liveSandbox) tracked() (folders []string) {
	for _, tree := range s.trip.Trees {
		if tree.Tracked != "" {
			folders = append(folders, tree.Tracked)
		}
	}
	return folders
}

// track gives the trees in the image the edits that the run starts from. It must follow restoreImage.
func (s *liveSandbox) track() error {
	if err := s.box.Track(s.tracked()); err != nil {
		return fault.New(fault.Refused, "--track: %w", err).WithHint("the sandbox's user must be able to read and write all of the tree")
	}
	return s.remains.Want()
}

// restoreFork gives a fork what its session had changed in the image. A session of an earlier ferry has saved nothing.
func (s *liveSandbox) restoreFork(replica string) error {
	if !state.Exists(imageChanges(replica)) {
		return nil
	}
	if err := s.restoreImage(replica); err != nil {
		return fmt.Errorf("what the session has changed in its image cannot be copied: %w", err)
	}
	return nil
}

// isSetupDue reports whether the set-up must run. If not, the image now has what the last one installed.
func (s *steps) isSetupDue() bool {
	trip := s.live.trip
	if isDue := s.workspace.SetupDue(trip.Tools, setupTree(trip)); isDue || trip.Tools.Setup == "" {
		return isDue
	}
	err := s.live.restoreImage(s.workspace.Dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		s.notice(fmt.Sprint("what the set-up installed in the image cannot be put back, so it runs again: ", err))
	}
	return err != nil
}

// noteSetup remembers that the set-up has succeeded, if all that it did can last. Otherwise it runs again the next time.
func (s *steps) noteSetup() {
	if s.spec.Docker && hasMoreThanImages(s.live.box) {
		return // the next run starts without those
	}
	// Edits to a tracked tree never land, so the next run starts without them.
	if hasEdited, err := s.live.box.CopyTracked(s.live.tracked()); hasEdited || err != nil {
		return
	}
	if err := s.keepImage(); err != nil {
		s.notice(fmt.Sprint("what the set-up installed in the image cannot be kept, so the next run sets up again: ", err))
		return
	}
	_ = s.workspace.NoteSetup(s.live.trip.Tools, setupTree(s.live.trip)) // at worst the set-up runs once more
}

func (s *steps) keepImage() error {
	if !s.live.box.CarriesImage() {
		return nil
	}
	resume, err := s.live.box.Pause()
	if err != nil {
		return err
	}
	defer resume()
	return s.live.saveImage(s.workspace.Dir)
}

// closeSandbox ends the sandbox with the last edits to the trees in the image read, or else tells the user. No job may be running.
// After an error those edits can still be read, and so the capture must wait.
func (r *run) closeSandbox(steps *steps) (err error) {
	var lost error
	if len(r.live.tracked()) > 0 {
		lost = r.live.box.KillAll()
	}
	r.live.close()
	if err := r.trees.Remains().TakeBack(context.Background()); err != nil {
		return err
	}
	if remains := r.trees.Remains(); lost != nil && remains.AreWanted() {
		lost, err = r.trees.Salvage(context.Background())
	} else {
		remains.Remove()
	}
	if lost != nil {
		if steps.command != nil {
			steps.command.Release()
		}
		r.main.Say(fmt.Sprintf("the result may lack edits to a tree of --track: %.1000q", lost.Error()))
	}
	return err
}
