// Package schedule works out when recurring things happen. It is pure.
package schedule

// Spec says when a schedule occurs. It is immutable.
type Spec struct{}

// Window is a weekly period, such as "Mon-Fri 08:00-18:00 Europe/Dublin".
type Window struct{}
