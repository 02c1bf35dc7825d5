// Package httpguard protects the node's own HTTP handlers from two kinds of caller: a page
// of another site that makes a browser send requests, and a client that stops sending or reading.
package httpguard
