// Package qemu runs a test on an emulated Linux machine that has only version 2
// of cgroups, and no network but loopback. The test's own binary is that machine's first process.
package qemu
