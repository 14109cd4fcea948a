//go:build linux

package supervisor

import "github.com/ferry/ferry/internal/protocol"

// listJobs answers an Attach for protocol.AllJobs, and passes on its signal. It does not wait for the set-up.
func (r *run) listJobs(signal protocol.JobSignal) protocol.Reply {
	list := new(protocol.JobList)
	select {
	case <-r.main.Ready():
		if !r.jobs.IsOpen() {
			return protocol.Reply{Over: true}
		}
	default:
		list.SettingUp = true
	}
	if signal.To == r.folder.ID() {
		list.Signalled = r.main.Signal(signal.Control)
	} else {
		list.Signalled = r.jobs.Signal(signal.To, signal.Control)
	}
	list.Jobs = r.jobs.List()
	return protocol.Reply{Jobs: list}
}
