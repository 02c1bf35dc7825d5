package supervisor

import "errors"

// InfraError is a [Launcher]'s failure to get a release's files or an instance's data.
// The release is not at fault, so such an error never halts a rollout.
type InfraError struct{ Err error }

func (e InfraError) Error() string { return e.Err.Error() }
func (e InfraError) Unwrap() error { return e.Err }

// IsInfraError reports whether err is or wraps an [InfraError].
func IsInfraError(err error) bool { return errors.As(err, new(InfraError)) }
