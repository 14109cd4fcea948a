package config

// Tools holds the defaults for the flags of its subject. Zero means unset.
type Tools struct{}

// keys are those of [run]. origin is the file that is being read.
func (x *Tools) keys(origin string) []key { return nil }

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and notes that in w.
func (x Tools) narrowed(merged Tools, w *widenings) Tools { return x }

// Toolchains holds the user's additions to the toolchain table.
type Toolchains struct{}

// keys are those at the top of the user's config.
func (t *Toolchains) keys(doc *document) []key { return nil }
