//go:build linux

package container

import (
	"testing"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

func TestChooseUser(t *testing.T) {
	root := sandbox.Owner{}
	me := sandbox.Owner{UID: 500, GID: 501}
	app := sandbox.Owner{UID: 1000, GID: 1001}
	spare := sandbox.Owner{UID: sandbox.SpareShortID, GID: sandbox.SpareShortID}
	engineWith := func(rootless, podman, mapsUser bool) *engine.Engine {
		e := new(engine.Engine)
		e.Rootless = rootless
		e.Podman = podman
		e.MapsUser = mapsUser
		return e
	}
	for _, c := range []struct {
		name        string
		node, image sandbox.Owner
		engine      *engine.Engine
		want        user
	}{
		{"root takes the image's user", root, app, engineWith(false, false, false), user{host: app, inside: app}},
		{"root never runs a command as root", root, root, engineWith(false, false, false), user{host: spare, inside: spare}},
		{"nor does a node in a container", root, root, nil, user{host: spare, inside: spare}},
		{"an ordinary user stays themselves", me, app, engineWith(false, false, false), user{host: me, inside: me}},
		{"rootless Docker", me, app, engineWith(true, false, false), user{host: me, inside: root}},
		{"rootless Podman maps the image's user", me, app, engineWith(true, true, true), user{host: me, inside: app, keepUser: true}},
		{"but not the image's root", me, root, engineWith(true, true, true), user{host: me, inside: me, keepUser: true}},
		{"an old rootless Podman", me, app, engineWith(true, true, false), user{host: me, inside: me, keepUser: true}},
	} {
		if got := chooseUser(c.node, protocol.Account{UID: c.image.UID, GID: c.image.GID}, c.engine); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}
