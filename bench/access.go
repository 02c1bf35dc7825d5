package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"

	"golang.org/x/crypto/bcrypt"
)

// rulesFormat has one access rule of every kind, and takes a password's hash.
// No rule refuses the benchmark's requests.
const rulesFormat = `[access]
basic_auth = ["visitor:%s"]
allow = ["192.0.2.0/24", "2001:db8::/32", "127.0.0.0/8"]
deny = ["198.51.100.0/24", "203.0.113.0/24"]
rate = { per_second = 1_000_000 }
`

func accessRules(ctx context.Context, l *lab, opts options) (report, error) {
	const password = "a few ordinary words"
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	if err != nil {
		return report{}, err
	}
	binary, err := l.build(ctx, "bench/internal/rawserver")
	if err != nil {
		return report{}, err
	}
	// Both apps run on one node, because two processes of the same program differ in speed by a few percent.
	n, err := l.startNode(ctx, binary, briefSettle)
	if err != nil {
		return report{}, err
	}
	if err := n.deploy("guard", binary, briefSettle+fmt.Sprintf(rulesFormat, hash)); err != nil {
		return report{}, err
	}
	credentials := base64.StdEncoding.EncodeToString([]byte("visitor:" + password))
	mix := replaceInEach(usualMix, "\r\n\r\n", "\r\nAuthorization: Basic "+credentials+"\r\n\r\n")
	open := &contender{name: "no rules", addr: n.Addr, pid: n.PID(), requests: mix}
	guarded := &contender{name: "with rules", addr: n.Addr, pid: n.PID(), requests: replaceInEach(mix, appHost, "guard.localhost")}
	if err := race(ctx, opts, guarded, open); err != nil {
		return report{}, err
	}
	return report{
		baseline: open.name,
		measures: []measure{
			compareMedians("requests a second", count, guarded.rates, open.rates),
			compareMedians("node's CPU a request", microseconds, guarded.costs, open.costs).ratioAtMost(1.1),
		},
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %s; %d connections; 1 request in %d a POST.\n"+
			"A bcrypt password, both address lists and a rate limit, against the same requests to an app with none.",
			opts.rounds, opts.duration, connections, postEvery),
	}, nil
}

func replaceInEach(requests [][]byte, old, with string) (changed [][]byte) {
	for _, request := range requests {
		changed = append(changed, bytes.Replace(request, []byte(old), []byte(with), 1))
	}
	return changed
}
