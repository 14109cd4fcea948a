//go:build !linux

package warm

import "errors"

func syncFileSystem(string) error { return errors.ErrUnsupported }
