//go:build !linux

package logs

import "os"

func appendFromPipe(file *os.File, pipe int) (int, error) { return copyFromPipe(file, pipe) }
