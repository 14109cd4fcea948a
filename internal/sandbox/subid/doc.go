// Package subid finds the subordinate ids that the containers of a sandbox's own engine run as, and deals with their files.
//
// An ordinary user can neither read nor remove such files. So a process that must do that is started in a user namespace
// that has those ids as well as the user's own, each under its usual number, and keeps a few capabilities there.
package subid
