package clone

import "golang.org/x/sys/unix"

// Changes sizes up what has changed in the folder at path below root since a time, in nanoseconds. A name that
// was added, removed or renamed counts as a change of its folder.
func Changes(root, path string, since int64) (size Size, err error) {
	top, err := openBelow(root, path)
	if err != nil {
		return size, err
	}
	defer top.close()
	status, err := top.lstat(".")
	if err != nil {
		return size, err
	}
	if status.Ctim.Nano() >= since {
		size.Names++
	}
	err = addChanges(&size, top, since, 0)
	return size, err
}

func addChanges(size *Size, in folder, since int64, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	names, err := namesIn(in)
	if err != nil {
		return err
	}
	for _, name := range names {
		status, err := in.lstat(name)
		if err != nil {
			return err
		}
		if status.Ctim.Nano() >= since {
			size.Names++
			size.Bytes += min(status.Size, status.Blocks*blockSize)
		}
		if status.Mode&unix.S_IFMT != unix.S_IFDIR {
			continue
		}
		inner, err := in.open(name)
		if err != nil {
			return err
		}
		err = addChanges(size, inner, since, depth+1)
		inner.close()
		if err != nil {
			return err
		}
	}
	return nil
}

// Inode returns the number of the folder at path below root, or zero if no real folder is there.
func Inode(root, path string) uint64 {
	f, err := openBelow(root, path)
	if err != nil {
		return 0
	}
	defer f.close()
	status, err := f.lstat(".")
	if err != nil {
		return 0
	}
	return status.Ino
}

// Names lists the folder at path below root. It is empty if no real folder is there.
func Names(root, path string) []string {
	f, err := openBelow(root, path)
	if err != nil {
		return nil
	}
	defer f.close()
	names, _ := namesIn(f)
	return names
}
