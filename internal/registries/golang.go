package registries

import (
	"encoding/json"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
)

func askGo(a asker) (s Settings, files []string, err error) {
	passed := []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"}
	out, err := a.run([]string{"GOTOOLCHAIN=local"}, append([]string{"env", "-json", "GOENV", "GOPROXY", "GOSUMDB"}, passed...)...)
	var env map[string]string
	if err == nil {
		err = json.Unmarshal(out, &env)
	}
	if err != nil {
		return s, nil, err
	}
	s.set("GOPROXY", s.goProxies(env["GOPROXY"]))
	// GOSUMDB is NAME[+KEY] [URL], and the key is a public one.
	if database := strings.Fields(env["GOSUMDB"]); len(database) > 1 {
		s.set("GOSUMDB", strings.TrimSpace(database[0]+" "+s.add(database[1], protocol.PlainRegistry)))
	} else if len(database) == 1 {
		if name, _, _ := strings.Cut(database[0], "+"); name != "off" {
			s.add("https://"+name, protocol.PlainRegistry)
		}
		s.set("GOSUMDB", database[0])
	}
	for _, name := range passed {
		s.set(name, env[name])
	}
	return s, []string{env["GOENV"]}, nil
}

// goProxies adds the proxies in a GOPROXY list, and returns the list without credentials. It keeps the separators,
// which tell go on which errors to try the next proxy.
func (s *Settings) goProxies(list string) string {
	var kept strings.Builder
	for list != "" {
		entry, separator := list, ""
		if at := strings.IndexAny(list, ",|"); at >= 0 {
			entry = list[:at]
			separator = list[at : at+1]
		}
		list = list[len(entry)+len(separator):]
		if entry = strings.TrimSpace(entry); entry != "direct" && entry != "off" {
			if !strings.Contains(entry, "://") {
				entry = "https://" + entry
			}
			entry = s.add(entry, protocol.PlainRegistry)
		}
		if entry != "" {
			kept.WriteString(entry + separator)
		}
	}
	return strings.TrimRight(kept.String(), ",|")
}
