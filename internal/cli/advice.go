package cli

import "github.com/ferry/ferry"

// advise says, after a command has failed, what ferry kept from it.
func (v *voice) advise(r *ferry.Result) {}
