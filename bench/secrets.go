//go:build linux

package main

import "time"

func init() {
	register(suite{name: "secrets", title: "What the search for secrets adds, on `local`", rank: 35, measure: searchCost})
}

// searchCost compares trips with the same trips under --allow '*', where no file is searched.
func searchCost(l *lab) {
	l.playOwnNode()
	goroot := l.goroot()
	for _, t := range []struct{ name, dir string }{{"GOROOT", goroot}, {"GOROOT, 5,000 commits", l.longHistory()}, {"Linux", l.linux()}} {
		veryFirstTrip := func(flags ...string) func() time.Duration {
			return func() time.Duration {
				l.forget()
				l.run(l.dir, "sync")
				_, took := l.trip(t.dir, "true", flags...)
				return took
			}
		}
		times := race(1, min(l.rounds, 3), 8*time.Second, veryFirstTrip(), veryFirstTrip("--allow", "*"))
		l.versus("very first trip, "+t.name, times[0], times[1], "with `--allow '*'`", 1.5)
	}
	l.warmWithSecrets(goroot)
}

// warmWithSecrets uses a checkout with a withheld and a masked file, each both committed and not.
func (l *lab) warmWithSecrets(origin string) {
	tree := l.path("with-secrets")
	l.run(l.dir, "git", "clone", "-q", origin, tree)
	l.shell(tree, `token() { echo "token = 'ghp_$(echo $1 | sha1sum | cut -c1-36)'"; }
		echo PASSWORD=committed >prod.env; token 1 >settings.py; git add prod.env settings.py; git commit -qm secrets
		echo PASSWORD=local >.env; token 2 >local.py; `+agedIndex)
	ruled := l.forget()
	record, _ := l.trip(tree, "test ! -e .env; test ! -e prod.env")
	check(len(record.Withheld) >= 2 && len(record.Masked) >= 2, "only %v were withheld, and %v masked", record.Withheld, record.Masked)
	free := l.forget()
	l.trip(tree, "test -s .env", "--allow", "*")
	l.run(l.dir, "sync")
	times := medians(4*l.rounds, in(ruled, l.warmTrip(tree)), in(free, l.warmTrip(tree, "--allow", "*")))
	l.versus("warm trip, GOROOT with secrets", times[0], times[1], "with `--allow '*'`", 1.05)
}
