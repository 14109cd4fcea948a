package egress

import "testing"

// The command chooses the host that is refused, and so the rule that the user is offered.
func TestASuggestedRuleOpensOnlyTheRefusedHost(t *testing.T) {
	for host, want := range map[string]string{
		"a.test": "a.test", "intranet": "intranet", "2001:db8::1": "2001:db8::1", HomeHost: HomeHost + ":443",
		"public": "public:443", "packages": "packages:443", "direct": "direct:443", "none": "none:443",
	} {
		if got := ruleFor(Target{host, 443}); got != want || !OpensOneHost(got) {
			t.Errorf("the rule for %s is %q, and not %q", host, got, want)
		}
	}
}
