package protocol

import "time"

// AllJobs, as a Job.ID, asks for the list of a sandbox's jobs, which comes in the Reply. It is no
// key, so a supervisor that cannot list its jobs answers that it does not know this one.
const AllJobs = "all"

// A JobSignal is for one job. To is its id, or the run's id for the run's own command.
type JobSignal struct {
	To string
	// Control has a Signal, Stop or Kill.
	Control Control
}

// JobList has a sandbox's jobs, oldest first, but not the run's own command, and no copy.
type JobList struct {
	Jobs []JobStatus
	// SettingUp says that a new job would wait for the set-up.
	SettingUp bool
	// Signalled says that the job of the JobSignal was running.
	Signalled bool
}

// JobStatus says how a job is.
type JobStatus struct {
	ID string
	// Args are cut off after MaxListedArgs bytes.
	Args []string
	// Age is the time since its start, since clocks differ.
	Age time.Duration
	// Terminal says that its stdout is a pty, and Written counts the bytes that have come from there.
	Terminal bool
	Written  int64
	// Ending is nil while it runs.
	Ending *Ending
}

// MaxListedArgs bounds the bytes of JobStatus.Args.
const MaxListedArgs = 1000
