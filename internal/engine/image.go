package engine

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
)

// inspected has what ferry reads of `image inspect`.
type inspected struct {
	ID     string
	Config struct {
		User, WorkingDir     string
		Env, Entrypoint, Cmd []string
	}
}

var errNoImage = errors.New("has no image")

func (e *Engine) inspect(ctx context.Context, name string) (found inspected, err error) {
	text, err := e.Call(ctx, "image", "inspect", "--", name)
	var all []inspected
	if err == nil {
		err = json.Unmarshal([]byte(text), &all)
	}
	if err == nil && len(all) == 1 {
		return all[0], nil
	}
	switch {
	case says(err, "invalid reference", "must be lowercase"):
		return found, fault.New(fault.Uncontained, "%q is no name of an image", name).
			WithHint("write [REGISTRY/]NAME[:TAG], with the name in lower case")
	case err == nil || says(err, "no such image", "image not known"):
		return found, fault.New(fault.Uncontained, "%s %w %q", e.Kind, errNoImage, name).
			WithHint("ferry pulls nothing; run: %s pull %s", e.Kind, name)
	}
	e.Doubt()
	return found, e.noAnswer(err)
}

// image describes an image that the engine has. That takes one call, and a few
// more the first time for an image whose user is not root.
func (e *Engine) image(ctx context.Context, name string) (*protocol.Image, error) {
	found, err := e.inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	image := &protocol.Image{
		ID: strings.TrimPrefix(found.ID, "sha256:"), Env: found.Config.Env, Dir: cmp.Or(found.Config.WorkingDir, "/"),
		Service: slices.Concat(found.Config.Entrypoint, found.Config.Cmd), User: protocol.Account{Name: "root", Home: "/root"},
	}
	if user, _, _ := strings.Cut(found.Config.User, ":"); user == "" || user == "0" || user == "root" {
		return image, nil
	}
	cache := filepath.Join(folder(e.stateDir), "image-"+state.Key(image.ID))
	if image.User, err = state.Load[protocol.Account](cache); err == nil {
		return image, nil
	}
	var passwd, group string
	err = e.withContainer(ctx, image.ID, nil, func(container string) (err error) {
		if passwd, err = e.readFile(ctx, container, "/etc/passwd"); err == nil {
			group, err = e.readFile(ctx, container, "/etc/group")
		}
		return err
	})
	if err != nil {
		return nil, e.Failed(err)
	}
	if image.User, err = findAccount(found.Config.User, passwd, group); err != nil {
		return nil, fault.New(fault.Uncontained, "the image %q cannot be used: %w", name, err).WithHint("mend its USER")
	}
	_ = state.Save(cache, &image.User, state.Disposable) // only speed depends on it
	return image, nil
}

// surveyLock is shared by all who are in withContainer.
func (e *Engine) surveyLock() string { return filepath.Join(folder(e.stateDir), "surveys") }

// withContainer gives use a container that never runs.
func (e *Engine) withContainer(ctx context.Context, image string, options []string, use func(container string) error) error {
	labels, err := e.labels(surveyRun)
	if err != nil {
		return err
	}
	lock, err := state.Acquire(ctx, e.surveyLock(), state.Shared)
	if err != nil {
		return err
	}
	defer lock.Release()
	name := e.newName(surveyRun)
	defer e.Remove(context.WithoutCancel(ctx), name) //nolint:errcheck // Reap takes what is left
	create := []string{"create", "--pull", "never", "--name", name, "--network", "none", "--user", "0:0", "--entrypoint", "/none"}
	if _, err := e.Call(ctx, slices.Concat(create, labels, options, []string{"--", image})...); err != nil {
		return err
	}
	return use(name)
}

// readFile returns "" for a file that the container lacks.
func (e *Engine) readFile(ctx context.Context, container, path string) (string, error) {
	args := []string{"cp", "--follow-link"}
	if e.Podman {
		args = args[:1] // it always does
	}
	archive, err := e.Call(ctx, append(args, container+":"+path, "-")...)
	if err != nil {
		if says(err, path) {
			return "", nil
		}
		return "", err
	}
	files := tar.NewReader(strings.NewReader(archive))
	if _, err := files.Next(); err != nil {
		return "", err
	}
	content, err := io.ReadAll(files)
	return string(content), err
}

// findAccount reads an image's USER as an engine does: USER[:GROUP], each a name or a number.
func findAccount(spec, passwd, group string) (account protocol.Account, err error) {
	const (
		nameField    = 0
		idField      = 2
		gidField     = 3 // in passwd
		homeField    = 5 // in passwd
		membersField = 3 // in group
	)
	find := func(table [][]string, key string) (entry []string, id int, err error) {
		if i := slices.IndexFunc(table, func(e []string) bool { return e[nameField] == key || e[idField] == key }); i >= 0 {
			entry = table[i]
			key = entry[idField]
		}
		number, err := strconv.ParseUint(key, 10, 31)
		if err != nil {
			err = fmt.Errorf("it has no user or group %.40q", key)
		}
		return entry, int(number), err
	}
	userKey, groupKey, _ := strings.Cut(spec, ":")
	entry, uid, userErr := find(parseTable(passwd, homeField), userKey)
	account.UID = uid
	if entry != nil {
		account.Name = entry[nameField]
		account.Home = entry[homeField]
		groupKey = cmp.Or(groupKey, entry[gidField])
	}
	groups := parseTable(group, membersField)
	_, account.GID, err = find(groups, cmp.Or(groupKey, "0"))
	for _, entry := range groups {
		isMember := account.Name != "" && slices.Contains(strings.Split(entry[membersField], ","), account.Name)
		if gid, err := strconv.Atoi(entry[idField]); err == nil && isMember {
			account.Groups = append(account.Groups, gid)
		}
	}
	return account, errors.Join(userErr, err)
}

// parseTable returns the lines of a passwd or group file that reach to lastField.
func parseTable(text string, lastField int) (entries [][]string) {
	for line := range strings.Lines(text) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) > lastField {
			entries = append(entries, fields)
		}
	}
	return entries
}
