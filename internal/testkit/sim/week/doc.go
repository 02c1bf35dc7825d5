// Package week has only tests. They run a node from package fakenode through
// simulated weeks, with crashes, and check that its timers fire as they should.
package week
