package memory

import "os"

// PageSize is the size of a page, in bytes.
var PageSize = int64(os.Getpagesize())

// Page is a page of a process's address space.
type Page struct {
	Number uint64 // the page's address, divided by [PageSize]
	// Private means that the page belongs to no file and no shared memory, and so can only go to swap.
	Private bool
}
