package tree

// A Cursor answers lookups in a manifest that come in path order, at a cost
// that does not grow with its size.
type Cursor struct{ rest Manifest }

// Cursor starts before the first path that is not less than from.
func (m Manifest) Cursor(from string) Cursor { return Cursor{m[m.search(from):]} }

// Seek returns the entries from path on. Paths must not decrease between calls.
func (c *Cursor) Seek(path string) Manifest {
	for step := 0; len(c.rest) > 0 && c.rest[0].Path < path; step++ {
		if step == 2 {
			c.rest = c.rest[c.rest.search(path):]
			break
		}
		c.rest = c.rest[1:]
	}
	return c.rest
}

// Find returns what stands at path.
func (c *Cursor) Find(path string) Version {
	if len(c.rest) > 1 && c.rest[1].Path == path {
		c.rest = c.rest[1:]
		return c.rest[0].Version
	}
	if rest := c.Seek(path); len(rest) > 0 && rest[0].Path == path {
		return rest[0].Version
	}
	return Version{}
}
