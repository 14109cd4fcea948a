package result

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/landing"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/tree"
	"github.com/ferry/ferry/internal/wire"
)

// Limit is how many bytes of files, and again of commits, may come back from a
// tree that was sent under maxSize. A few times that still fits in an int64.
func Limit(maxSize int64) int64 { return max(2*min(maxSize, 1<<58), 8<<30) }

// nodePhases are the timings that a node may report.
var nodePhases = []string{"prepare", "services", "setup", "command", "capture", "check"}

// Receive checks a result as it arrives and stores it, immutable and synced,
// with the run as held. sent are the manifests that went out, if still at hand.
func (r *Result) Receive(bulk *wire.Channel, ending protocol.Ending, sent []tree.Manifest, progress func(protocol.Progress)) error {
	held := r.heldForWatch()
	err := r.Read(bulk, ending, sent, progress)
	if !errors.Is(err, wire.ErrLost) {
		forgetBrought(r.run) // the result has its own links, and another try starts from nothing
	}
	if err != nil {
		return err
	}
	if err := r.Store(); err != nil {
		return err
	}
	supersede(held)
	return nil
}

// Read is the first half of Receive: the run's record changes in memory only, and nothing is sure to be on disk.
func (r *Result) Read(bulk *wire.Channel, ending protocol.Ending, sent []tree.Manifest, progress func(protocol.Progress)) error {
	header, err := wire.Receive[protocol.Result](bulk, protocol.MaxSmall)
	if err != nil {
		return refuseMalformed(err)
	}
	run := r.run
	if header.Gone {
		return fault.New(fault.Transfer, "the node has already handed over the result of run %s, and it is not here", run.ID).
			WithHint("look for it with the FERRY_HOME that collected it")
	}
	if len(header.Trees) != len(r.Trees) || len(header.Workspace) > 64 || ending.Code < 0 || ending.Code > 255 {
		return refuse(errors.New("it does not match the run"))
	}
	if run.BaseMoves() {
		sent = nil // the base may have moved since
		if err := r.takeLastBase(header.Trees); err != nil {
			return err
		}
	}
	if err := r.inherit(header); err != nil {
		return err
	}
	for i := range header.Trees {
		r.nameKept(&header.Trees[i])
	}
	r.nameKept(&header.Loose)
	run.Loose = notes(header.Loose.Notes)
	for i, t := range r.Trees {
		var manifest tree.Manifest
		if sent != nil {
			manifest = sent[i]
		} else if manifest, err = t.snapshotStore.Manifests.Get(t.record.Sent.Files); err != nil {
			return err
		}
		if err := t.receive(bulk, header.Trees[i], manifest, Limit(run.Wishes.MaxSize), progress); err != nil {
			return refuseMalformed(err)
		}
		t.record.Commits = t.listCommits(run.ID, t.Refs)
		t.record.LeftOut = notes(t.Notes)
		t.record.Output = outputNames(header.Trees[i].Output)
		t.record.Held = t.hasWork()
	}
	if err := r.receiveAttachments(bulk, header.Attachments); err != nil {
		return err
	}
	for _, phase := range nodePhases {
		if took, timed := header.Timings[phase]; timed {
			run.Timings[phase] = took
		}
	}
	if run.Watched != "" {
		r.tellOfSeries()
	}
	run.Ending = ending
	run.Workspace = header.Workspace
	run.Reports = header.Reports
	run.Reports.Usage = header.Reports.Usage.Bounded()
	checkHidden(run.Reports.Tools.Hidden)
	run.Reports.Tools.Hidden = append(run.Reports.Tools.Hidden, r.hintsFrom(header.Reports.Tools.Evidence)...)
	run.Reports.Tools.Evidence = protocol.Evidence{}
	if r.addsNothing() {
		for _, t := range r.Trees {
			t.record.Commits = nil
			t.record.Held = false
		}
	}
	hasWork := slices.ContainsFunc(r.Trees, func(t *Tree) bool { return t.record.Held })
	return run.Apply(runs.Received{HasWork: hasWork, At: time.Now()})
}

// Store is the second half of Receive.
func (r *Result) Store() error {
	var results []runs.Result
	var folders []string
	for _, t := range r.Trees {
		results = append(results, t.Result)
		folders = append(folders, t.objects.Folders()...)
	}
	return r.run.SaveReceived(results, folders)
}

// takeLastBase gives a session that has ended its last base.
func (r *Result) takeLastBase(trees []protocol.TreeResult) error {
	against := make([]tree.Key, len(trees))
	for i, t := range trees {
		against[i] = t.Against
	}
	err := r.CatchUp(context.Background(), against)
	for _, t := range r.Trees {
		t.record.Earlier = nil
	}
	return err
}

// hasWork is true also where the command took back all that an earlier run did:
// that run may stand landed.
func (t *Tree) hasWork() bool {
	return len(t.Changes)+len(t.Refs) > 0 ||
		slices.ContainsFunc(t.record.Earlier, func(step runs.Step) bool { return len(step.Changes) > 0 })
}

func refuse(cause error) error {
	return fault.New(fault.Refused, "the node sent a result that ferry refuses: %w; your checkout is untouched", cause).
		WithHint("the result stays on the node; check that node, since no sound ferry sends this")
}

// refuseMalformed tells what no retry can mend from a broken link or a full disk.
func refuseMalformed(err error) error {
	if errors.Is(err, wire.ErrProtocol) {
		return refuse(err)
	}
	return err
}

// checkHidden leaves each note on a hidden tool with one of the two kinds that it can have, whatever the node has sent.
func checkHidden(hidden []protocol.Note) {
	protocol.MigrateNotes(hidden, protocol.ToolHidden)
	for i, note := range hidden {
		if note.Kind != protocol.FolderLent {
			hidden[i].Kind = protocol.ToolHidden
		}
	}
}

// notes bounds what a node says that it has passed over.
func notes(given []protocol.Note) []protocol.Note {
	bounded := slices.Clone(given[:min(len(given), protocol.MaxNotes)])
	for i, note := range bounded {
		bounded[i] = protocol.Note{
			Path:   note.Path[:min(len(note.Path), tree.MaxPath)],
			Reason: note.Reason[:min(len(note.Reason), tree.MaxPath)],
			Kind:   protocol.NotCaptured,
		}
	}
	return bounded
}

func (t *Tree) receive(
	bulk *wire.Channel, header protocol.TreeResult, sent tree.Manifest, limit int64, progress func(protocol.Progress),
) error {
	encoded, err := bulk.ReceiveBytes(protocol.MaxList)
	if err != nil {
		return err
	}
	patch, err := tree.ParsePatch(string(encoded), protocol.MaxChanges)
	if err != nil {
		return refuse(err)
	}
	t.listed = patch
	changes, err := changesOf(patch, sent, t.base.Hash, limit)
	if err == nil {
		err = t.checkRefs(header.Refs)
	}
	if err != nil {
		return refuse(err)
	}
	if header.PackSize > 0 {
		pack := &metered{from: bulk.ReceiveStream(), total: header.PackSize, limit: 3 * limit, report: progress}
		err := t.objects.Ingest(pack, object.IngestOptions{MaxObjects: protocol.MaxObjects, MaxBytes: 2 * limit})
		if errors.Is(err, object.ErrTooLarge) || errors.Is(err, object.ErrCorrupt) || errors.Is(err, io.ErrUnexpectedEOF) {
			return refuse(err)
		} else if err != nil {
			return err
		}
	}
	if err := t.receiveEdits(bulk, header.Edits, changes, limit); err != nil {
		return err
	}
	if err := t.checkContent(changes); err != nil {
		return refuse(err)
	}
	if len(t.record.Earlier) > 0 {
		changes = compose(t.record.Earlier[0].Changes, changes)
	} else if drift, err := t.drift(sent); err != nil {
		return err
	} else if len(drift) > 0 {
		changes = sinceBase(drift, changes, header.Notes)
	}
	t.Result = runs.Result{Changes: changes, Notes: notes(header.Notes)}
	for _, ref := range header.Refs {
		if slices.Contains(t.record.Pulled, ref) {
			t.Repeated = append(t.Repeated, ref)
		} else {
			t.Refs = append(t.Refs, ref)
		}
	}
	return nil
}

// changesOf gives a patch its old side, which only home may say.
func changesOf(patch tree.Patch, sent tree.Manifest, hash object.Hash, limit int64) (changes []tree.Change, err error) {
	cursor := sent.Cursor("")
	for _, e := range patch {
		change := tree.Change{Path: e.Path, Old: cursor.Find(e.Path), New: e.Version}
		change.New.Flags = change.Old.Flags
		if !e.Exists() {
			change.New = tree.Version{}
		} else if !change.Old.Exists() {
			change.New.Flags = e.Flags & (protocol.Aside | protocol.Closed)
		}
		if err := tree.CheckPath(e.Path); err != nil {
			return nil, fmt.Errorf("%.200q: %w", e.Path, err)
		}
		if e.Mode.IsBlob() && e.ID.Hash() != hash {
			return nil, fmt.Errorf("%q has an id of another kind", e.Path)
		}
		// A file that only moved adds nothing.
		if limit += change.Old.Size - change.New.Size; limit < 0 {
			return nil, fmt.Errorf("its files are over the limit, at %q (%s)", e.Path, source.FormatSize(e.Size))
		}
		if !change.Old.Same(change.New) && change.Old.Flags&protocol.OneWay == 0 {
			changes = append(changes, change)
		}
	}
	return changes, landing.Validate(soundChanges(changes))
}

// soundChanges leaves out what could lead into a .git.
func soundChanges(changes []tree.Change) []tree.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c tree.Change) bool { return landing.CheckPath(c.Path) != nil })
}

// checkContent sees that each new blob has either arrived or been sent. An id
// that is neither could be a withheld one, and must never be looked up.
func (t *Tree) checkContent(changes []tree.Change) error {
	moved := map[object.ID]int64{}
	for _, change := range changes {
		moved[change.Old.ID] = change.Old.Size
	}
	for _, change := range changes {
		if !change.New.Mode.IsBlob() {
			continue
		}
		size, known := moved[change.New.ID]
		if !known {
			blob, err := t.objects.Open(change.New.ID)
			if err != nil {
				return fmt.Errorf("the content of %q is not in it", change.Path)
			}
			size = blob.Size
			known = blob.Kind == object.Blob
			_ = blob.Close()
		}
		if !known || size != change.New.Size {
			return fmt.Errorf("the content of %q is not what it is said to be", change.Path)
		}
	}
	return nil
}

// compose returns the changes that first and then second make together.
func compose(first, second []tree.Change) []tree.Change {
	byPath := map[string]tree.Change{}
	for _, change := range slices.Concat(first, second) {
		if earlier, ok := byPath[change.Path]; ok {
			change.Old = earlier.Old
		}
		byPath[change.Path] = change
	}
	return sortedChanges(byPath)
}

func sortedChanges(byPath map[string]tree.Change) (changes []tree.Change) {
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		if change := byPath[path]; !change.Old.Same(change.New) {
			changes = append(changes, change)
		}
	}
	return changes
}

// metered reports how far a read has come, and ends it past limit.
type metered struct {
	from               io.Reader
	done, total, limit int64
	report             func(protocol.Progress)
	reported           time.Time
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if m.done += int64(n); m.done > m.limit || m.total > m.limit {
		return 0, object.ErrTooLarge
	}
	if m.reported.IsZero() {
		m.reported = time.Now()
	} else if time.Since(m.reported) > 200*time.Millisecond {
		m.reported = time.Now()
		m.report(protocol.Progress{Done: m.done, Total: m.total})
	}
	return n, err
}
