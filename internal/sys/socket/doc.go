// Package socket fills the gaps in package net: unix sockets whose paths are longer than a
// socket address can hold, and cheaper reads and writes for the proxy.
//
// System calls are most of what a proxied request costs. [Quick] uses recv and send, which
// bypass the file layer. As those calls cannot block, it does not ask the scheduler to
// stand by with another thread.
package socket
