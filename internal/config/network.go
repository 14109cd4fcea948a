package config

// Network holds the defaults for the flags of its subject. Zero means unset.
type Network struct{}

// keys are those of [run]. origin is the file that is being read.
func (x *Network) keys(origin string) []key { return nil }

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and notes that in w.
func (x Network) narrowed(merged Network, w *widenings) Network { return x }
