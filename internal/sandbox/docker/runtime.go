//go:build linux

package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/sandbox/sys"
)

// trustInContainer is where a container has the proxy's certificates. A mount point under /dev stays out of a build's layers.
const trustInContainer = "/dev/ferry-ca-bundle.pem"

// Runtime becomes the node's runc, once it has fitted the container or the process that args describe.
func Runtime(args []string) error {
	trust := trustVariables()
	for i := 1; i < len(args); i++ {
		var err error
		switch args[i-1] {
		case "--bundle":
			err = rewrite(filepath.Join(args[i], "config.json"), func(container object) error { return fitContainer(container, trust) })
		case "--process":
			err = rewrite(args[i], func(process object) error { return fitProcess(process, trust) })
		}
		if err != nil {
			return err
		}
	}
	runc, err := exec.LookPath("runc")
	if err != nil {
		return err
	}
	return syscall.Exec(runc, append([]string{runc}, args...), os.Environ())
}

// An object is one of the OCI's runtime specification. The fields that are not edited stay as they are.
type object map[string]json.RawMessage

// edit changes a field. One that is missing starts as the zero value.
func edit[T any](o object, field string, change func(*T) error) (err error) {
	var value T
	if text, has := o[field]; has {
		if err := json.Unmarshal(text, &value); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	if err := change(&value); err != nil {
		return err
	}
	o[field], err = json.Marshal(value)
	return err
}

func (o object) is(kind string) bool { return string(o["type"]) == `"`+kind+`"` }

func rewrite(file string, change func(object) error) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var whole object
	if err := json.Unmarshal(text, &whole); err != nil {
		return err
	}
	if err := change(whole); err != nil {
		return err
	}
	if text, err = json.Marshal(whole); err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o600)
}

// fitContainer takes away what the sandbox cannot give: cgroups, and a sysfs, which would describe the node. The container gets
// the sandbox's own /sys instead.
func fitContainer(container object, trust []string) error {
	fitMounts := func(mounts *[]object) error {
		*mounts = slices.DeleteFunc(*mounts, func(m object) bool { return m.is("cgroup") || m.is("cgroup2") })
		if i := slices.IndexFunc(*mounts, func(m object) bool { return m.is("sysfs") }); i >= 0 {
			(*mounts)[i] = readOnlyBind("/sys", "/sys")
		}
		if len(trust) > 0 {
			_, bundle, _ := strings.Cut(trust[0], "=")
			*mounts = append(*mounts, readOnlyBind(bundle, trustInContainer))
		}
		return nil
	}
	fitLinux := func(linux *object) error {
		if *linux == nil {
			return errors.New("the container is not for Linux")
		}
		delete(*linux, "cgroupsPath")
		delete(*linux, "resources")
		return edit(*linux, "namespaces", func(spaces *[]object) error {
			*spaces = slices.DeleteFunc(*spaces, func(space object) bool { return space.is("cgroup") })
			return nil
		})
	}
	return errors.Join(
		edit(container, "mounts", fitMounts),
		edit(container, "linux", fitLinux),
		edit(container, "process", func(process *object) error { return fitProcess(*process, trust) }),
	)
}

// fitProcess gives a process those of the trust variables that it lacks.
func fitProcess(process object, trust []string) error {
	if process == nil {
		return nil
	}
	return edit(process, "env", func(env *[]string) error {
		for _, variable := range trust {
			if name, _, _ := strings.Cut(variable, "="); sys.Getenv(*env, name) == "" {
				*env = append(*env, name+"="+trustInContainer)
			}
		}
		return nil
	})
}

func readOnlyBind(source, destination string) object {
	return object{
		"type": []byte(`"bind"`), "source": fmt.Appendf(nil, "%q", source), "destination": fmt.Appendf(nil, "%q", destination),
		"options": []byte(`["rbind","ro","nosuid","nodev","noexec"]`),
	}
}
