package upgrade

// endsBadly returns false at once. With no systemd, nobody else needs to see a child's end.
func endsBadly(int) bool { return false }
