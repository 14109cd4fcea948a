package source

import (
	"context"
	"sync"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/tree"
)

// Memory carries the stat cache and git's answers from one snapshot of a tree to the next in the same
// process. The secret rules work as for any snapshot. The zero Memory is ready for use.
type Memory struct {
	// Cache is the stat cache of the last snapshot, or nil. Its owner may mark it between snapshots.
	Cache *tree.Item
	// Narrow promises that the cache still holds where it is not marked. Git is then asked only if its index has changed.
	Narrow bool

	mu      sync.Mutex
	answers map[string]gitAnswers
	// nested has what git has found in each folder with a .git.
	nested map[string]*git.Repo
}

// gitAnswers are what a snapshot asks git about one repository before it scans.
type gitAnswers struct {
	config git.Config
	head   git.Head
	refs   []git.Ref
	index  git.Index
}

// begin returns the stat cache for a new snapshot, which is in the file at path unless it is remembered.
func (m *Memory) begin(path string) *tree.Item {
	if m == nil {
		return tree.LoadCache(path)
	}
	if m.Cache == nil {
		m.Cache = tree.LoadCache(path)
	}
	m.Cache.Note = 0
	return m.Cache
}

func (m *Memory) isNarrow() bool { return m != nil && m.Narrow }

// forget is for a snapshot that has failed, and may have marked files for what it did not get to store.
func (m *Memory) forget() {
	if m != nil {
		m.Cache = nil
		m.Narrow = false
	}
}

// recall gives r the answers that git last gave, and reports whether they still count.
func (m *Memory) recall(r *repo) bool {
	if !m.isNarrow() {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	last, known := m.answers[r.path]
	if !known || last.index.Version != r.IndexVersion() {
		return false
	}
	r.config = last.config
	r.head = last.head
	r.refs = last.refs
	r.index = last.index
	return true
}

func (m *Memory) remember(r *repo) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil {
		m.answers = map[string]gitAnswers{}
	}
	m.answers[r.path] = gitAnswers{config: r.config, head: r.head, refs: r.refs, index: r.index}
}

// discover is git.Discover for a folder of the tree that has a .git.
func (m *Memory) discover(ctx context.Context, folder string) (*git.Repo, error) {
	if m == nil {
		return git.Discover(ctx, folder)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.nested[folder]; found != nil && m.Narrow {
		return found, nil
	}
	found, err := git.Discover(ctx, folder)
	if m.nested == nil {
		m.nested = map[string]*git.Repo{}
	}
	m.nested[folder] = found
	return found, err
}
