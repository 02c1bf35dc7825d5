package runner

import "github.com/torpor-host/torpor/internal/core/name"

// Reach is a launch's place in the rules on connections between apps. The zero
// value admits no other app, and may connect to none.
type Reach struct {
	// Instance is the one whose other launches it may exchange connections with.
	// It is empty for a launch that belongs to none, such as a build.
	Instance name.Instance
	// Needs lists the other instances that it may connect to.
	Needs []name.Instance
	// Open lets anyone connect to it.
	Open bool
}

// Protector is a [Launch] whose ports the kernel may be able to guard.
type Protector interface {
	// Protect guards an adopted launch that was started with no guard, if the machine can.
	// It leaves a launch that has one as it is.
	Protect(Reach) error

	// Protected reports whether the kernel enforces the launch's [Reach].
	Protected() bool
}

// IsProtected reports whether the kernel enforces a launch's [Reach]. Unless that is
// open, neither another machine nor an app that does not need the launch can connect to it.
func IsProtected(l Launch) bool {
	p, ok := l.(Protector)
	return ok && p.Protected()
}
