package egress

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/protocol"
)

// shortestSecret is the length below which a key is taken for a dummy, and
// left alone in replies, where it would match ordinary words.
const shortestSecret = 6

// A heldKey is a key without its secret, which the keyring has.
type heldKey struct {
	name, placeholder string
	hosts             Patterns
	paths, headers    []string
}

// A secret is a text that must not reach the sandbox or a log.
type secret struct {
	text string
	// cover is as long as text, so that no length in a reply changes.
	cover string
	key   string
}

// A keyring has each key's present secret, and remembers every secret that it ever had.
type keyring struct {
	mu      sync.Mutex
	present map[string]protocol.Key
	secrets []secret // only ever appended to
}

func (k *keyring) hold(keys []protocol.Key) (held []heldKey, err error) {
	for _, key := range keys {
		hosts, err := ParsePatterns(key.Hosts...)
		if err != nil {
			return nil, fmt.Errorf("the host of key %s: %w", key.Name, err)
		} else if key.Placeholder == "" {
			return nil, fmt.Errorf("key %s has no placeholder", key.Name)
		}
		held = append(held, heldKey{key.Name, key.Placeholder, hosts, key.Paths, key.Headers})
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.present == nil {
		k.present = map[string]protocol.Key{}
	}
	for _, key := range keys {
		// A secret that was renewed meanwhile stays.
		if _, known := k.present[key.Name]; !known {
			k.present[key.Name] = key
			k.hideLocked(key.Name, key.Placeholder, key.Secret)
		}
	}
	return held, nil
}

func (k *keyring) renew(keys []protocol.Key) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, renewed := range keys {
		if key, known := k.present[renewed.Name]; known && renewed.Secret != "" {
			key.Secret = renewed.Secret
			k.present[key.Name] = key
			k.hideLocked(key.Name, key.Placeholder, key.Secret)
		}
	}
}

func (k *keyring) hide(name, placeholder, text string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.hideLocked(name, placeholder, text)
}

// hideLocked also hides the spellings that text has in a URL, in JSON, in lower
// case, and in the errors of net/http, which quote headers.
func (k *keyring) hideLocked(name, placeholder, text string) {
	inJSON, _ := json.Marshal(text) // any string will do
	inside := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	quoted := inside(strconv.Quote(text))
	spellings := []string{
		text, url.QueryEscape(text), inside(string(inJSON)), quoted, strings.ReplaceAll(quoted, "/", `\/`), strings.ToLower(text),
	}
	for _, text := range spellings {
		if len(text) >= shortestSecret && !slices.ContainsFunc(k.secrets, func(s secret) bool { return s.text == text }) {
			k.secrets = append(k.secrets, newSecret(name, placeholder, text))
		}
	}
}

func newSecret(name, placeholder, text string) secret {
	return secret{text, (placeholder + strings.Repeat("*", len(text)))[:len(text)], name}
}

func (k *keyring) all() secrets {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clip(k.secrets)
}

func (k *keyring) secretOf(name string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.present[name].Secret
}

func (k *keyring) mask(text string) string { return k.all().mask(text) }

func (s *stage) hasKey(target Target) bool {
	return slices.ContainsFunc(s.keys, func(key heldKey) bool { return key.hosts.Match(target) })
}

// parentFolder finds two dots that are not within a word, as those of "v1...v2" are.
var parentFolder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^[:alnum:].]\.\.|\.\.($|[^[:alnum:].])`) })

// covers refuses a path that a server might take for one outside the key's.
func (key heldKey) covers(path string) bool {
	return len(key.paths) == 0 || !parentFolder().MatchString(path) && !strings.ContainsAny(path, `\%`) &&
		slices.ContainsFunc(key.paths, func(prefix string) bool { return strings.HasPrefix(path+"/", prefix) })
}

// swap puts secrets in the place of placeholders in the headers of a request
// to target. It returns the keys' names, and the new spellings that it made.
func (s *stage) swap(target Target, request *http.Request) (names []string, made secrets) {
	given := request.Header.Clone()
	for _, key := range s.keys {
		if !key.hosts.Match(target) || !key.covers(request.URL.Path) {
			continue
		}
		text, swapped := s.keyring.secretOf(key.name), false
		for name, values := range request.Header {
			isThis := func(header string) bool { return strings.EqualFold(header, name) }
			if len(key.headers) > 0 && !slices.ContainsFunc(key.headers, isThis) {
				continue
			}
			for i, value := range values {
				if strings.Contains(value, key.placeholder) {
					values[i] = strings.ReplaceAll(value, key.placeholder, text)
					swapped = true
				} else if _, login := basicLogin(value); strings.Contains(login, key.placeholder) {
					filled := base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(login, key.placeholder, text)))
					values[i] = "Basic " + filled
					swapped = true
					// value may hold another key by now, so the cover is what the command sent.
					// It goes before the login that it was made of, which may be a part of it.
					token, _ := basicLogin(given[name][i])
					made = slices.Insert(made, 0, newSecret(key.name, token, strings.TrimRight(filled, "=")))
				}
			}
		}
		if swapped {
			names = append(names, key.name)
		}
	}
	return names, slices.DeleteFunc(made, func(s secret) bool { return len(s.text) < shortestSecret })
}

// basicLogin decodes a header of Basic authentication, which is how git sends a token.
func basicLogin(header string) (token, login string) {
	scheme, token, _ := strings.Cut(header, " ")
	decoded, err := base64.StdEncoding.DecodeString(token)
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return "", ""
	}
	return token, string(decoded)
}
