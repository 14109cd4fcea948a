package config

import (
	"slices"

	"github.com/ferry/ferry/internal/egress"
	"github.com/ferry/ferry/internal/fault"
)

// Network holds the defaults for the flags of its subject. Zero means unset.
type Network struct {
	// Allow may hold "none", which cancels the entries before it.
	Allow                     []string
	Capture, Advisory         *bool
	UpstreamProxy, UpstreamCA string
	Publish, Forward          []string
}

// keys are those of [run]. origin is the file that is being read.
func (x *Network) keys(origin string) []key {
	return []key{
		{name: "net", set: addList(&x.Allow, func(rule string) error {
			_, err := ParseNet([]string{rule})
			return err
		})},
		{name: "net_advisory", set: setSwitch(&x.Advisory)},
		{name: "capture", set: setSwitch(&x.Capture)},
		{name: "upstream_proxy", set: setText(&x.UpstreamProxy)},
		{name: "upstream_ca", set: setPath(&x.UpstreamCA, origin)},
		{name: "publish", set: addPorts(&x.Publish)},
		{name: "forward", set: addPorts(&x.Forward)},
	}
}

// ParseNet reads values of --net.
func ParseNet(texts []string) (egress.Rules, error) {
	rules, err := egress.ParseRules(texts)
	if err != nil {
		return rules, fault.New(fault.Usage, "%w", err).WithHint("a rule is HOST[:PORT], *.DOMAIN, an address or a range of them, packages, public or none")
	}
	return rules, nil
}

// addPorts is addList for entries that may be bare numbers.
func addPorts(to *[]string) func(any) error {
	return func(value any) error {
		if items, ok := value.([]any); ok {
			items = slices.Clone(items)
			for i, item := range items {
				if text, err := asQuantity(item, ""); err == nil {
					items[i] = text
				}
			}
			value = items
		}
		return addList(to, nil)(value)
	}
}

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and notes that in w.
func (x Network) narrowed(merged Network, w *widenings) Network {
	if slices.Equal(merged.Allow[len(x.Allow):], []string{"none"}) {
		x.Allow = merged.Allow
	}
	w.list("net", x.Allow, merged.Allow)
	if on := merged.Advisory; on == nil || !*on {
		x.Advisory = on
	} else if x.Advisory == nil || !*x.Advisory {
		w.note("net_advisory", "true")
	}
	x.Capture = w.keepOn("capture", x.Capture, merged.Capture)
	w.text("upstream_proxy", x.UpstreamProxy, merged.UpstreamProxy)
	w.text("upstream_ca", x.UpstreamCA, merged.UpstreamCA)
	w.list("publish", x.Publish, merged.Publish)
	w.list("forward", x.Forward, merged.Forward)
	return x
}
