// Package sim has only tests: a deterministic simulation of a node.
//
// The supervisor, its cores, the gate, the timers, the catalog and the commands
// are the production ones. The clock, the disk and the machine are fakes, and a
// seed decides what users and visitors do, how long everything takes, and what
// breaks. An oracle that knows only what was ordered, what was executed and
// what was written checks each step as it happens.
//
//	go test ./internal/testkit/sim                       # 30 seeds
//	go test ./internal/testkit/sim -run Seeds -seeds 3000
//	go test ./internal/testkit/sim -run Seeds -seed 17   # replay one, and print its trace
package sim
