//go:build !darwin

package disk

// settle has nothing left to do, since fsync has emptied the drive's cache.
func settle(int, Strength) error { return nil }
