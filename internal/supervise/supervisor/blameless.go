package supervisor

import "errors"

// InfraError is a [Launcher]'s failure to get a release's files or an instance's
// data. It says nothing about the version that was to run, and so halts none.
type InfraError struct{ Err error }

func (e InfraError) Error() string { return e.Err.Error() }
func (e InfraError) Unwrap() error { return e.Err }

// IsInfraError reports whether err is or wraps a [InfraError].
func IsInfraError(err error) bool { return errors.As(err, new(InfraError)) }
