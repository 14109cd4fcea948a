//go:build !linux

package clone

import "errors"

func copyInKernel(_, _ int, start, _ int64) int64 { return start }

func makeWhiteout(folder, string) error { return errors.ErrUnsupported }
