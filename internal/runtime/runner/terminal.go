package runner

// Terminal says that all three of a launch's standard files are the device of one pseudo-terminal.
// The command gets that as its controlling terminal, so Ctrl-C and job control work.
type Terminal struct {
	Type string // the value of $TERM
	// Resized receives a value after the device's size has changed.
	Resized <-chan struct{}
	// Attached is called when the command has started. Keys that were typed earlier might be lost.
	Attached func()
}
