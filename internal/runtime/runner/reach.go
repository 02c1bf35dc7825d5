package runner

import "github.com/torpor-host/torpor/internal/core/name"

// Reach says who may connect to a launch, and which instances the launch may connect
// to. The zero value allows no connection to or from another app.
type Reach struct {
	// Instance is the launch's instance, whose launches may all connect to each other.
	// It is empty for a launch that has no instance, such as a build.
	Instance name.Instance
	// Project, unless empty, is the instance's project. The guard lets its services connect to
	// each other, and leaves it to the project's networks to keep some of them apart.
	Project name.Instance
	// Needs lists the other instances that the launch may connect to.
	Needs []name.Instance
	// Open lets anyone connect to the launch.
	Open bool
}

// Protector is a [Launch] whose ports the kernel may be able to guard.
type Protector interface {
	// Protect guards an adopted launch that was started with no guard, if the
	// machine supports guards. It leaves a guarded launch unchanged.
	Protect(Reach) error

	// Protected reports whether the kernel enforces the launch's [Reach].
	Protected() bool
}

// IsProtected reports whether the kernel enforces a launch's [Reach]. If so, and the Reach is not
// Open, other machines and apps that do not depend on the launch cannot connect to it.
func IsProtected(l Launch) bool {
	p, ok := l.(Protector)
	return ok && p.Protected()
}
