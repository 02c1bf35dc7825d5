package upgrade

// endsBadly returns false at once. Only systemd needs to see how a successor ended, and macOS has no systemd.
func endsBadly(int) bool { return false }
