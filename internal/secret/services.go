package secret

import (
	"slices"
	"strings"
)

// serviceRules lists the tokens that have no prefix of their own. They are recognised by their shape and by the
// name that they are assigned to: DATADOG_API_KEY = 40 letters and digits. The rules apply in every file and at
// any standing. See tokenRules for their source.
func serviceRules() (rules []contentRule) {
	add := func(name string, marks []string, shapes ...shape) {
		v := service{name: name + " token", shapes: shapes}
		for _, mark := range marks {
			rules = append(rules, contentRule{mark: strings.ToLower(mark), anyCase: true, match: v.match})
		}
	}
	named := func(name string, shapes ...shape) { add(name, []string{name}, shapes...) }
	exactly := func(alphabet class) func(int) shape { return func(n int) shape { return shape{alphabet, n, n} } }
	plain := exactly(alphanumeric)
	hex := exactly(hexadecimal)
	number := exactly(digit)
	wide := exactly(base64URL | padding)
	uuid := shape{hexadecimal | dash, 36, 36}
	named("Adafruit", wide(32))
	named("Adobe", hex(32))
	named("Airtable", plain(17))
	named("Algolia", plain(32))
	named("Alibaba", plain(30))
	named("Asana", number(16), plain(32))
	add("Atlassian", []string{"atlassian", "confluence", "jira"}, plain(24))
	add("AWS secret", []string{"secret_access_key", "SecretAccessKey"}, shape{alphanumeric | plusSlash, 40, 40})
	named("Beamer", wide(46))
	named("Bitbucket", plain(32), wide(64))
	named("Bittrex", plain(32))
	named("Cloudflare", wide(40), hex(37))
	named("Codecov", plain(32), uuid)
	add("Cohere", []string{"cohere", "co_api_key"}, plain(40))
	named("Coinbase", wide(64))
	named("Confluent", plain(16), plain(64))
	named("Contentful", wide(43))
	named("Datadog", plain(40), hex(32))
	named("Discord", hex(64), number(18), wide(32))
	named("DroneCI", plain(32))
	named("Dropbox", plain(15), wide(64), shape{nameBytes | padding, 138, 2048})
	named("Etsy", plain(24))
	named("Facebook", hex(32))
	named("Fastly", wide(32))
	named("Finicity", hex(32), plain(20))
	named("Finnhub", plain(20))
	named("Flickr", plain(32))
	named("FreshBooks", plain(64))
	named("Gitter", wide(40))
	named("GoCardless", wide(45))
	named("Heroku", uuid)
	named("HubSpot", uuid)
	named("Intercom", wide(60))
	add("JFrog", []string{"jfrog", "artifactory", "bintray", "xray"}, plain(73), plain(64))
	named("Kraken", shape{base64Standard | base64URL, 80, 90})
	named("KuCoin", hex(24), uuid)
	named("LaunchDarkly", wide(40))
	named("Linear", hex(32))
	add("LinkedIn", []string{"linkedin", "linked_in", "linked-in"}, plain(14), plain(16))
	named("Looker", plain(20), plain(24))
	named("Mailchimp", shape{alphanumeric | dash, 36, 37})
	named("Mailgun", wide(36), wide(39), wide(50))
	named("Mapbox", shape{alphanumeric | dot, 86, 86})
	named("Mattermost", plain(26))
	named("Meraki", hex(40))
	add("MessageBird", []string{"messagebird", "message_bird", "message-bird"}, plain(25), uuid)
	named("Netlify", shape{base64URL | padding, 40, 46})
	add("New Relic", []string{"newrelic", "new_relic", "new-relic"}, plain(64), plain(40))
	add("New York Times", []string{"nytimes", "new-york-times", "newyorktimes"}, wide(32))
	named("Okta", wide(42))
	named("Plaid", plain(24), plain(30), shape{alphanumeric | dash, 51, 55})
	add("Private AI", []string{"privateai", "private_ai", "private-ai"}, plain(32))
	named("RapidAPI", wide(50))
	named("Sendbird", uuid, hex(40))
	named("Sentry", hex(64))
	add("Sidekiq", []string{"contribsys__com"}, shape{hexadecimal | symbol, 17, 17})
	named("Snyk", uuid)
	add("SonarQube", []string{"sonar"}, wide(40), wide(44))
	named("Sourcegraph", hex(40))
	named("Squarespace", uuid)
	add("Sumo Logic", []string{"sumo"}, plain(14), plain(64))
	add("Telegram", []string{"telegr"}, shape{base64URL | symbol, 41, 52})
	named("Travis", plain(22))
	named("Twitch", plain(30))
	named("Twitter", plain(25), plain(45), plain(50), shape{alphanumeric | dash, 36, 66}, shape{alphanumeric | symbol, 102, 122})
	named("Typeform", shape{nameBytes | padding, 63, 63})
	named("Yandex", shape{base64URL, 39, 42}, shape{nameBytes | padding, 91, 1024})
	named("Zendesk", plain(40))
	return rules
}

type shape struct {
	alphabet    class
	least, most int
}

type service struct {
	name   string
	shapes []shape
}

func (v service) match(s *search, _, end int) {
	if s.binary || s.lockfile {
		return
	}
	a, ok := s.assignmentAfter(end)
	if !ok || !v.isAssigned(s, end, a) {
		a, ok = s.looseAssignmentAfter(end)
		ok = ok && v.isAssigned(s, end, a)
	}
	if ok {
		s.add(v.name, a.start, a.end)
	}
}

// isAssigned reports whether a gives one of the service's tokens to a name whose mark ends at markEnd.
func (v service) isAssigned(s *search, markEnd int, a assignment) bool {
	value := s.text[a.start:a.end]
	// A token's own first bytes may have been read as part of the operator.
	taken := spanBack(s.before(a.start, 3), padding)
	fits := func(shape shape) bool {
		isShort := len(value) < shape.least && (shape.alphabet&padding == 0 || len(value)+taken < shape.least)
		return !isShort && len(value) <= shape.most && hasOnly(value, shape.alphabet)
	}
	switch {
	case a.spaced && !a.quoted, !slices.ContainsFunc(v.shapes, fits), count(value, symbol) > len(value)/8:
		return false
	case s.code && !a.quoted && orderliness(value) >= 45: // a bare word in source code is a name
		return false
	}
	// A commit or a checksum is no token.
	return !isPlaceholder(value) && !looksWritten(value) && !namesNoSecret(s.text[markEnd:a.nameEnd], true)
}
