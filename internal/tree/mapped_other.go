//go:build !linux

package tree

func fileSystemOf(int) fileSystem { return unknownKind }

func openForWriting(int, string) (open, known bool) { return false, false }
