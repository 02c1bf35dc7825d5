package manifest

// Command is a command as users write it: a string for sh, or an array that
// runs as it is. At most one field is set; the zero value is no command.
type Command struct {
	Shell string
	Args  []string
}

// IsZero reports whether there is no command.
func (c Command) IsZero() bool { return c.Shell == "" && len(c.Args) == 0 }
