package spec

import (
	"testing"

	"github.com/ferry/ferry/internal/protocol"
)

func TestForwardsAreRead(t *testing.T) {
	for text, want := range map[string]protocol.Forward{
		"5432":                     {Port: 5432, Target: "localhost:5432"},
		"6543:5432":                {Port: 6543, Target: "localhost:5432"},
		"DB.test:5432":             {Port: 5432, Target: "db.test:5432"},
		"6543:db.test:5432":        {Port: 6543, Target: "db.test:5432"},
		"[fd00::1]:5432":           {Port: 5432, Target: "[fd00::1]:5432"},
		"host.ferry.internal:5432": {Port: 5432, Target: "localhost:5432"},
	} {
		if got, err := parseForward(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
