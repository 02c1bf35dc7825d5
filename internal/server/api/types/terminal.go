package types

// TerminalSize is a terminal's size in characters.
type TerminalSize struct {
	Rows    int `json:"rows"`
	Columns int `json:"columns"`
}

// TerminalInput is a line of the stream that a caller sends to a command's terminal.
type TerminalInput struct {
	Keys []byte        `json:"keys,omitzero"` // at most 32 KiB
	Size *TerminalSize `json:"size,omitzero"` // the new size
}
