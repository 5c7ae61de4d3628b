//go:build !linux

package storage

import (
	"io"
	"os"
)

// writeBehind only hides the file's ReadFrom here, which would write in small pieces.
func writeBehind(f *os.File) io.Writer { return struct{ io.Writer }{f} }
