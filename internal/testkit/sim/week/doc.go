// Package week has only tests. They run the production supervisor, launcher,
// timers, catalog and journal through simulated weeks, over a fake runner whose
// launches outlive a node.
package week
