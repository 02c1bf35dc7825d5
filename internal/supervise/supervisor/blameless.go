package supervisor

import "errors"

// BlamelessError is a [Launcher]'s failure to get a release's files or an instance's
// data. It says nothing about the version that was to run, and so halts none.
type BlamelessError struct{ Err error }

func (e BlamelessError) Error() string { return e.Err.Error() }
func (e BlamelessError) Unwrap() error { return e.Err }

// IsBlameless reports whether err is or wraps a [BlamelessError].
func IsBlameless(err error) bool { return errors.As(err, new(BlamelessError)) }
