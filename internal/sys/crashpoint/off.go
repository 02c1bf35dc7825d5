//go:build !crashpoints

// Package crashpoint marks the places at which tests kill the node. It does
// nothing unless built with the tag crashpoints.
package crashpoint

// Reach marks a named crash point. In this build it does nothing.
func Reach(string) {}
