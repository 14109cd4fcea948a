package ferry

import (
	"cmp"
	"context"
	"path"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/source"
)

// Plan is what a run would send, and where. Its lists are never nil.
type Plan struct {
	Dir string `json:"dir"`
	// Nodes are those that the run could go to.
	Nodes   []string `json:"nodes"`
	Sandbox string   `json:"sandbox"`
	Image   string   `json:"image"`
	Agent   string   `json:"agent"`
	// Net lists what the command could reach, and Keys what it could use there, as VAR@HOST.
	Net  []string `json:"net"`
	Keys []string `json:"keys"`
	Lent []Lent   `json:"lent"`
	// Places says where in the sandbox each tree, mount and file would lie.
	Places []Place `json:"places"`
	// Files and Bytes count all that the command would see. A node that has
	// some of it is not sent that again.
	Files   int    `json:"files"`
	Bytes   int64  `json:"bytes"`
	Largest []Part `json:"largest"`
	// Included are the ignored files that travel, one way.
	Included     []string     `json:"included"`
	Repositories []Repository `json:"repositories"`
	Withheld     []Withheld   `json:"withheld"`
	// Masked are the files that travel with a placeholder for each secret.
	Masked  []Withheld `json:"masked"`
	Skipped []Note     `json:"skipped"`
}

// Place is something that a sandbox shows at Inside. Kind is checkout, source, sync, mount or file.
type Place struct {
	Kind     string `json:"kind"`
	Path     string `json:"path"`
	Inside   string `json:"inside"`
	Writable bool   `json:"writable"`
}

// Part is a file or folder and the bytes in it.
type Part struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
}

// Repository is a git repository that travels; Path is "" for the checkout's own.
type Repository struct {
	Path    string `json:"path"`
	Commits int    `json:"commits"`
	Shallow bool   `json:"shallow"`
}

// Plan says what Run would send with these options. It contacts no node.
func (c *Client) Plan(ctx context.Context, options Options) (*Plan, error) {
	return do(ctx, c, func(k *call) (plan *Plan, err error) {
		t := newTrip(options)
		defer t.close()
		if err := t.plan(ctx, k, options); err != nil {
			return nil, err
		}
		take, err := t.chooseSource(ctx)
		if err == nil {
			err = t.planPods(ctx)
		}
		if err == nil {
			err = take(ctx)
		}
		if err != nil {
			return nil, err
		}
		plan = &Plan{
			Dir: k.root(), Net: []string{}, Keys: []string{}, Lent: []Lent{}, Largest: []Part{}, Included: []string{},
			Repositories: []Repository{}, Withheld: []Withheld{}, Masked: []Withheld{}, Skipped: []Note{},
		}
		for _, node := range t.placer.Nodes() {
			plan.Nodes = append(plan.Nodes, node.Name)
		}
		t.planSandbox(plan)
		t.planAgent(plan)
		t.planNetwork(plan)
		plan.Places = t.describePlaces()
		for i, snapshot := range t.snapshots {
			err = cmp.Or(err, plan.add(ctx, &t.records[i], snapshot))
		}
		if err != nil {
			return nil, err
		}
		return plan, t.planTools(ctx, plan)
	})
}

func (t *trip) describePlaces() []Place {
	places := []Place{}
	for _, p := range t.parts {
		kind := "checkout"
		if p.origin.Dest != "" {
			kind = "sync"
		} else if p.origin.Beside {
			kind = "source"
		}
		places = append(places, Place{kind, p.checkout.Root, p.place(), true})
	}
	for _, mount := range t.layout.Mounts {
		places = append(places, Place{"mount", mount.Path, path.Join(protocol.WorkspaceDir, mount.Name), mount.Writable})
	}
	for i, file := range t.layout.Files {
		places = append(places, Place{"file", t.Files[i].Path, path.Join(protocol.WorkspaceDir, file.Dest), false})
	}
	return places
}

func (p *Plan) add(ctx context.Context, record *runs.Tree, snapshot *source.Snapshot) error {
	p.Withheld = append(p.Withheld, withheldAt(record, snapshot.Withheld)...)
	p.Masked = append(p.Masked, withheldAt(record, snapshot.Masked)...)
	p.Skipped = append(p.Skipped, notesAt(record, snapshot.Skipped)...)
	for _, e := range snapshot.Manifest {
		if e.Mode.IsBlob() {
			if p.Files, p.Bytes = p.Files+1, p.Bytes+e.Size; e.Flags&protocol.OneWay != 0 {
				p.Included = append(p.Included, record.AtHome(e.Path))
			}
		}
	}
	for _, part := range source.Largest(snapshot.Manifest, 5) {
		p.Largest = append(p.Largest, Part{record.AtHome(part.Path), part.Size})
	}
	for i := 0; i < len(snapshot.Repos) && !snapshot.NoGit; i++ {
		commits, shallow, err := snapshot.History(ctx, &snapshot.Repos[i])
		if err != nil {
			return err
		}
		p.Repositories = append(p.Repositories, Repository{record.AtHome(snapshot.Repos[i].Path), commits, shallow})
	}
	return nil
}

// Trust accepts the checkout's .ferry.toml as it is now, and returns the
// settings in it that widen a run's rights.
func (c *Client) Trust(ctx context.Context) ([]string, error) {
	return do(ctx, c, func(k *call) ([]string, error) {
		if k.notFound != nil {
			return nil, k.notFound
		}
		return config.Trust(k.root(), k.home.Dir)
	})
}
