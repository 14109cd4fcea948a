//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A steward is an init that stays root in its container, because commands get
// rights that an engine can give only to root, or because the image must be
// fitted to their user first. The methods of a nil steward do nothing.
type steward struct {
	User   Owner
	Groups []uint32
	// Caps are the capabilities that commands have.
	Caps []uintptr
	// Sudo lets commands become root, with every capability of the container.
	Sudo bool
	// Name and Home are for the user's account, if the image has none.
	Name, Home string
	// Writable lists the folders in which commands may leave files of other users.
	Writable []string
}

// prepare fits the container's own layer to the user, and this thread to start commands.
func (st *steward) prepare() error {
	if st == nil {
		return nil
	}
	if info, err := os.Stat(rootHome); err == nil {
		_ = os.Chmod(rootHome, info.Mode()|0o055) // if it fails, the command that needs it will say so
	}
	if err := st.addAccount(); err != nil {
		return fmt.Errorf("adding the command's user to the image: %w", err)
	}
	if st.Sudo {
		return st.allowSudo()
	}
	if err := dropBoundingSet(st.Caps); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return nil
}

const rootHome = "/root"

func (st *steward) addAccount() error {
	if err := os.MkdirAll("/etc", 0o755); err != nil {
		return err
	}
	// With "*" for a password, PAM asks for no line in /etc/shadow.
	return errors.Join(
		addEntry("/etc/passwd", st.User.UID, fmt.Sprintf("%s:*:%d:%d::%s:/bin/sh", st.Name, st.User.UID, st.User.GID, st.Home)),
		addEntry("/etc/group", st.User.GID, fmt.Sprintf("%s:*:%d:", st.Name, st.User.GID)))
}

// addEntry adds line to a passwd or group file, unless that has id.
func addEntry(path string, id int, line string) error {
	const idField = 2
	before, _ := os.ReadFile(path)
	var entries []string
	for entry := range strings.FieldsFuncSeq(string(before), func(r rune) bool { return r == '\n' }) {
		if fields := strings.Split(entry, ":"); len(fields) > idField && fields[idField] == fmt.Sprint(id) {
			return nil
		}
		entries = append(entries, entry)
	}
	return os.WriteFile(path, []byte(strings.Join(append(entries, line, ""), "\n")), 0o644)
}

// allowSudo does nothing in an image without sudo, whose other setuid programs work all the same.
func (st *steward) allowSudo() error {
	rules, err := os.OpenFile("/etc/sudoers", os.O_WRONLY|os.O_APPEND, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// The proxy is the only way out, so its variables must pass.
	_, err = fmt.Fprintf(rules, "\nDefaults !fqdn\nDefaults env_keep += \"%s\"\n#%d ALL=(ALL:ALL) NOPASSWD: ALL\n",
		"http_proxy https_proxy no_proxy all_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY SSL_CERT_FILE", st.User.UID)
	return errors.Join(err, rules.Close())
}

// rights returns who the command of req is, and gives that user its terminal.
func (st *steward) rights(req request, s *streams) syscall.SysProcAttr {
	if st == nil || req.AsRoot {
		return syscall.SysProcAttr{}
	}
	if s.slave != noFD {
		_ = unix.Fchown(s.slave, st.User.UID, st.User.GID) // without it, only opening the terminal by name fails
	}
	return syscall.SysProcAttr{
		Credential:  &syscall.Credential{Uid: uint32(st.User.UID), Gid: uint32(st.User.GID), Groups: st.Groups},
		AmbientCaps: slices.Clone(st.Caps),
	}
}

// handBack gives the user what others have left in the writable folders, so
// that the node can read and delete it. No command may be running.
func (st *steward) handBack() error {
	if st == nil || len(st.Writable) == 0 {
		return nil
	}
	mounted := mountPoints()
	var errs []error
	for _, top := range st.Writable {
		errs = append(errs, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			var stat unix.Stat_t
			switch {
			case err != nil:
				return err
			case path != top && mounted[path] && entry.IsDir():
				return filepath.SkipDir
			case path != top && mounted[path] || unix.Lstat(path, &stat) == nil && int(stat.Uid) == st.User.UID:
				return nil
			}
			return os.Lchown(path, st.User.UID, st.User.GID)
		}))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("giving files back to the command's user: %w", err)
	}
	return nil
}

func mountPoints() map[string]bool {
	points := map[string]bool{}
	for _, m := range readMounts() {
		points[m.point] = true
	}
	return points
}

// A mounted is a line of /proc/self/mountinfo.
type mounted struct {
	root, point, fsType, source string
	options                     []string // the file system's
}

func readMounts() (mounts []mounted) {
	text, _ := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	for line := range strings.Lines(string(text)) {
		ofMount, ofFS, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		if a, b := strings.Split(ofMount, " "), strings.Split(ofFS, " "); len(a) > 4 && len(b) > 2 {
			mounts = append(mounts, mounted{unescape(a[3]), unescape(a[4]), b[0], b[1], strings.Split(b[2], ",")})
		}
	}
	return mounts
}
