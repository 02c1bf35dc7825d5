//go:build !crashpoints

// Package crashpoint marks the places at which tests kill the node. It does
// nothing unless built with the tag crashpoints.
package crashpoint

// Reach says that the node has come to a point.
func Reach(string) {}
