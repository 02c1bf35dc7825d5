package workspace

import "os"

// isOpenForWriting reports false, because containers run in a virtual machine here, whose open files macOS cannot see.
func isOpenForWriting(*os.File) bool { return false }
