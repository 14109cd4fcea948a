//go:build linux

package docker

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/subid"
)

// With a Docker of root's, a container that has the command's ids shares its files with the command. Here the command's files
// belong to the container's root, and the same number is a subordinate id. This file makes up for that.

// commandIDs returns the ids by which the command knows the engine's root.
func commandIDs() (ids control.Owner) {
	for file, id := range map[string]*int{"/proc/self/uid_map": &ids.UID, "/proc/self/gid_map": &ids.GID} {
		text, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(text), new(int), id) // root's line is the first
	}
	return ids
}

// user fits the user of a process, if that has the command's id. It returns the sources of the mounts that the two then share.
func (f fitting) user(process object, mounts []object) (shared []string) {
	user := get[object](process, "user")
	if get[int](user, "uid") != f.command.UID {
		return nil
	}
	// A directory service hands out ids beyond those of the engine.
	for field, own := range map[string]int{"uid": f.command.UID, "gid": f.command.GID} {
		if own > subid.Count && get[int](user, field) == own {
			set(user, field, 0)
			delete(user, "additionalGids")
		}
	}
	set(process, "user", user)
	for _, mount := range mounts {
		source := get[string](mount, "source")
		if mount.is("bind") && !isReadOnly(mount) && holdsFilesOfCommand(source) {
			shared = append(shared, source)
		}
	}
	if len(shared) > 0 {
		addCapabilities(process, "CAP_DAC_OVERRIDE", "CAP_FOWNER")
	}
	return shared
}

// holdsFilesOfCommand leaves out volumes and the engine's other files, and the root folder, which is mostly the node's.
func holdsFilesOfCommand(source string) bool {
	isIn := func(folder string) bool { return paths.Holds(folder, source) }
	return source != "/" && !slices.ContainsFunc([]string{StoreDir, RunDir, "/var" + RunDir, "/dev", "/proc", "/sys", "/usr", "/etc"}, isIn)
}

func addCapabilities(process object, names ...string) {
	capabilities := get[map[string][]string](process, "capabilities")
	if capabilities == nil {
		capabilities = map[string][]string{}
	}
	for _, kind := range []string{"bounding", "effective", "permitted", "inheritable", "ambient"} {
		capabilities[kind] = append(capabilities[kind], names...)
	}
	set(process, "capabilities", capabilities)
}

// handOverAtEnd has runc call HandOver when the container has ended, which is before its client hears of that.
func (f fitting) handOverAtEnd(container object, shared []string) {
	hook, hooks := object{}, get[object](container, "hooks")
	if hooks == nil {
		hooks = object{}
	}
	set(hook, "path", protocol.Program)
	set(hook, "args", append([]string{control.InitName, control.DockerRole, handOverStep, strconv.Itoa(f.command.UID)}, shared...))
	set(hooks, "poststop", append(get[[]object](hooks, "poststop"), hook))
	set(container, "hooks", hooks)
}

// HandOver gives the command what the user args[0] has in the places that the other args name.
func HandOver(args []string) error {
	uid, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	for _, place := range args[1:] {
		err = errors.Join(err, subid.HandOver(place, uid, control.Owner{}))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err) // a hook that fails would keep runc from removing the container
	}
	return nil
}
