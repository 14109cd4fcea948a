package clone

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A folder is open, or is the zero value, which holds nothing.
type folder struct{ file *os.File }

func (f folder) exists() bool { return f.file != nil }

func (f folder) fd() int { return int(f.file.Fd()) }

func (f folder) close() {
	if f.exists() {
		_ = f.file.Close()
	}
}

// openBelow opens the folder at path below root.
func openBelow(root, path string) (folder, error) {
	fd, err := unix.Open(root, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return folder{}, err
	}
	here := folder{os.NewFile(uintptr(fd), root)}
	for name := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' }) {
		next, err := here.open(name)
		here.close()
		if err != nil {
			return folder{}, err
		}
		here = next
	}
	return here, nil
}

func (f folder) open(name string) (folder, error) {
	if !f.exists() {
		return folder{}, fs.ErrNotExist
	}
	fd, err := unix.Openat(f.fd(), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return folder{}, err
	}
	return folder{os.NewFile(uintptr(fd), name)}, nil
}

func isNoFolder(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func (f folder) lstat(name string) (*unix.Stat_t, error) {
	if !f.exists() {
		return nil, fs.ErrNotExist
	}
	status := new(unix.Stat_t)
	return status, unix.Fstatat(f.fd(), name, status, unix.AT_SYMLINK_NOFOLLOW)
}

// namesIn returns each name that any of the folders has, once.
func namesIn(folders ...folder) (names []string, err error) {
	for _, f := range folders {
		if f.exists() {
			more, err := f.file.Readdirnames(-1)
			if err != nil {
				return nil, err
			}
			names = append(names, more...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func copySymlink(from, to folder, name string, status *unix.Stat_t) error {
	text := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(from.fd(), name, text)
	if err != nil {
		return err
	}
	if err := unix.Symlinkat(string(text[:n]), to.fd(), name); err != nil {
		return err
	}
	return setStatus(to.fd(), name, status)
}

func copyFile(from, to folder, name string, status *unix.Stat_t) error {
	// The open must not wait, should a pipe have taken the file's place.
	in, err := unix.Openat(from.fd(), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(in) }()
	out, err := unix.Openat(to.fd(), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(copyContent(in, out, status), unix.Close(out)); err != nil {
		return err
	}
	return setStatus(to.fd(), name, status)
}

// blockSize is the unit in which a status counts blocks.
const blockSize = 512

// copyContent keeps the holes of a file that has any.
func copyContent(in, out int, status *unix.Stat_t) error {
	if status.Blocks*blockSize >= status.Size {
		return copyRange(in, out, 0, status.Size)
	}
	for end := int64(0); end < status.Size; {
		start, err := unix.Seek(in, end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return err
		}
		if end, err = unix.Seek(in, start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := copyRange(in, out, start, end); err != nil {
			return err
		}
	}
	return unix.Ftruncate(out, status.Size)
}

// copyRange leaves the work to the kernel, as far as that can do it.
func copyRange(in, out int, start, end int64) error {
	start = copyInKernel(in, out, start, end)
	buffer := make([]byte, min(end-start, 1<<18))
	for start < end {
		n, err := unix.Pread(in, buffer[:min(end-start, int64(len(buffer)))], start)
		if err == nil && n == 0 {
			err = io.ErrUnexpectedEOF
		}
		if err == nil {
			n, err = unix.Pwrite(out, buffer[:n], start)
		}
		if err != nil {
			return err
		}
		start += int64(n)
	}
	return nil
}

var isRoot = os.Geteuid() == 0

// setStatus gives a name that the copy has made the times, permissions and owner in status. Only root can give it away.
func setStatus(parent int, name string, status *unix.Stat_t) error {
	if isRoot {
		if err := unix.Fchownat(parent, name, int(status.Uid), int(status.Gid), unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
	}
	if status.Mode&unix.S_IFMT != unix.S_IFLNK {
		if err := unix.Fchmodat(parent, name, uint32(status.Mode&0o777), 0); err != nil { //nolint:unconvert // narrower on macOS
			return err
		}
	}
	return unix.UtimesNanoAt(parent, name, []unix.Timespec{status.Atim, status.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

// opaqueAttribute is how an overlay that was mounted with userxattr marks an opaque folder.
const opaqueAttribute = "user.overlay.opaque"

func isOpaque(f folder) bool {
	if !f.exists() {
		return false
	}
	var value [1]byte
	n, err := unix.Fgetxattr(f.fd(), opaqueAttribute, value[:])
	return err == nil && n == 1 && value[0] == 'y'
}

func makeOpaque(f folder) error { return unix.Fsetxattr(f.fd(), opaqueAttribute, []byte("y"), 0) }
