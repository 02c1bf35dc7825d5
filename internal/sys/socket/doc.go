// Package socket reads and writes sockets for less than package net does.
//
// System calls are most of what a proxied request costs. These use recv and
// send, which bypass the file layer, and as they cannot block, they do not ask
// the scheduler to stand by with another thread.
package socket
