//go:build linux

package subid

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// Count is how many ids an engine gets. Images use them up to that of nobody.
const Count = 1 << 16

// rootsFirst lies above the ranges that useradd and systemd hand out, and above the id of root's commands.
const rootsFirst = 0x70010000

// Ranges has the first user id and the first group id of two ranges of Count ids.
type Ranges struct{ UID, GID int }

// Find returns the ranges of this process's user. Root needs no entry for them.
func Find() (Ranges, error) {
	uid := strconv.Itoa(os.Geteuid())
	if uid == "0" {
		return Ranges{rootsFirst, rootsFirst}, nil
	}
	name := uid
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	// A file that cannot be read gives no ids.
	users, _ := os.ReadFile("/etc/subuid")
	groups, _ := os.ReadFile("/etc/subgid")
	found := Ranges{firstOf(string(users), name, uid), firstOf(string(groups), name, uid)}
	if found.UID == 0 || found.GID == 0 {
		first := firstFree(string(users) + "\n" + string(groups))
		span := fmt.Sprintf("%d-%d", first, first+Count-1)
		return found, fault.New(fault.Uncontained, "--docker needs %d subordinate ids for %s in the node's /etc/subuid and /etc/subgid",
			Count, name).WithHint("add them there: sudo usermod --add-subuids %s --add-subgids %[1]s %s", span, name)
	}
	return found, nil
}

// An entry is a line of /etc/subuid or /etc/subgid.
type entry struct {
	owner        string
	first, count int
}

func parse(text string) (entries []entry) {
	for line := range strings.Lines(text) {
		var e entry
		var numbers string
		e.owner, numbers, _ = strings.Cut(line, ":")
		if _, err := fmt.Sscanf(numbers, "%d:%d", &e.first, &e.count); err == nil {
			entries = append(entries, e)
		}
	}
	return entries
}

// firstOf returns the start of a user's first range that is large enough, or 0.
func firstOf(text, name, uid string) int {
	for _, e := range parse(text) {
		if (e.owner == name || e.owner == uid) && e.first > 0 && e.count >= Count {
			return e.first
		}
	}
	return 0
}

// firstFree returns an id above every range.
func firstFree(text string) int {
	free := 100_000
	for _, e := range parse(text) {
		free = max(free, e.first+e.count)
	}
	return free
}
