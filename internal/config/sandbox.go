package config

// Sandbox holds the defaults for the flags of its subject. Zero means unset.
type Sandbox struct{}

// keys are those of [run]. origin is the file that is being read.
func (x *Sandbox) keys(origin string) []key { return nil }

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and notes that in w.
func (x Sandbox) narrowed(merged Sandbox, w *widenings) Sandbox { return x }

// Engine is a Docker or Podman that cannot see this machine's folders, so the
// node runs in a container of it.
type Engine struct {
	Kind string
	// Env has the variables that led to it.
	Env []string
}
