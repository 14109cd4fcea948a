package config

// Agent holds the defaults for the flags of its subject. Zero means unset.
type Agent struct{}

// keys are those of [run]. origin is the file that is being read.
func (x *Agent) keys(origin string) []key { return nil }

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and notes that in w.
func (x Agent) narrowed(merged Agent, w *widenings) Agent { return x }

// Agents holds the user's own profiles and key commands.
type Agents struct{}

// keys are those at the top of the user's config.
func (a *Agents) keys(doc *document) []key { return nil }
