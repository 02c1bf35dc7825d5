// Package sdk helps a Go app keep its background work while torpor puts it to
// sleep. It needs only the standard library, and no app needs it: all that it
// does is plain HTTP.
//
//   - [Listen] opens the listener that the node expects.
//   - [VerifyTick] checks a request from a schedule or a once timer.
//   - [Client] sets once timers, vetoes sleep and calls the app's own server.
//   - [Handshake] proves to the node that the app has nothing to do until a
//     stated time.
package sdk
