package config

// Cluster holds the settings for pods.
type Cluster struct{}

// keys are those at the top of the user's config.
func (c *Cluster) keys(doc *document) []key { return nil }
