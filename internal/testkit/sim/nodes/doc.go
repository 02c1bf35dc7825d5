// Package nodes has only tests: a simulation of a cluster of three, on fake time.
//
// Each node runs the production ownership service, supervisor, launcher, gate,
// timers, catalog and data service, with real data directories. Fakes stand for etcd,
// the leases, the bucket, the journal and the apps. A seed decides what users and visitors do,
// how long each message takes, and what breaks.
//
//	go test ./internal/testkit/sim/nodes
//	go test ./internal/testkit/sim/nodes -seeds 1000
//	go test ./internal/testkit/sim/nodes -seed 17   # run one, and print its trace
//
// A seed does not replay exactly: Go's scheduler orders what happens at one
// instant. If a failure does not come back at once, add -count 1000 -failfast.
package nodes
