//go:build !linux

package object

import "os"

func startFlush(*os.File, int64, int64) {}
