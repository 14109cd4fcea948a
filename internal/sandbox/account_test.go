//go:build linux

package sandbox

import (
	"strings"
	"testing"
)

func TestLoginEnv(t *testing.T) {
	login := GuestLogin("me", "/home/me", "/bin")
	for _, c := range []struct{ name, image, overrides, want string }{
		{name: "alone", want: "PATH=/bin SHELL=/bin/sh HOME=/home/me USER=me LOGNAME=me"},
		{name: "an image sets the PATH and the shell", image: "PATH=/opt SHELL=/bin/bash A=1",
			want: "PATH=/opt SHELL=/bin/bash A=1 HOME=/home/me USER=me LOGNAME=me"},
		{name: "an image does not set the user", image: "HOME=/root USER=root LOGNAME=root",
			want: "PATH=/bin SHELL=/bin/sh HOME=/home/me USER=me LOGNAME=me"},
		{name: "an override sets anything", image: "A=1", overrides: "USER=root A=2",
			want: "PATH=/bin SHELL=/bin/sh HOME=/home/me LOGNAME=me USER=root A=2"},
	} {
		if got := strings.Join(login.Env(strings.Fields(c.image), strings.Fields(c.overrides)...), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
