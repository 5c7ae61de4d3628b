package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"
)

func TestOnlyTheDiskUnderTheFolderIsAtFault(t *testing.T) {
	at := func(path string, errno syscall.Errno) error {
		return &fs.PathError{Op: "write", Path: path, Err: errno}
	}
	for _, c := range []struct {
		err  error
		want bool
	}{
		{at("/data/scratch/f", syscall.ENOSPC), true},
		{at("/data/scratch", syscall.EROFS), true},
		{fmt.Errorf("state: %w", errors.Join(errors.New("first"), at("/data/scratch/db/1.sst", syscall.EIO))), true},
		{&os.LinkError{Op: "rename", Old: "/tmp/f", New: "/data/scratch/f", Err: syscall.EDQUOT}, true},
		{at("/data/scratch/f", syscall.ENOENT), false},
		{at("/data/scratch-out/f", syscall.ENOSPC), false},
		{at("/out/f", syscall.ENOSPC), false},
		{syscall.ENOSPC, false},
		{nil, false},
	} {
		if got := IsDiskFault(c.err, "", "/data/scratch"); got != c.want {
			t.Errorf("%v: got %t", c.err, got)
		}
	}
}
