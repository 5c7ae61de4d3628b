//go:build !linux

package storage

import (
	"io"
	"os"
)

// writeBehind leaves it to this system when a file goes to disk.
func writeBehind(f *os.File) io.Writer { return f }
