package memory

import "os"

// PageSize is the size of a page, in bytes.
var PageSize = int64(os.Getpagesize())

// Page is a page of a process's address space.
type Page struct {
	Number uint64 // the page's address, divided by [PageSize]
	Kind   Kind
}

// Kind says where a page goes when it is paged out, and how it can be brought back.
type Kind uint8

// The kinds of page.
const (
	Shared    Kind = iota // part of a file, or of shared memory
	Anonymous             // the process's own, so it goes to swap
	// Copied is the process's own copy of a page of a file that it has mapped and written to. It goes
	// to swap too, but [Process.Prefetch] would read the file's page instead.
	Copied
)
