package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// diskErrors say that a disk is full, read-only or failing, whatever was asked of it.
var diskErrors = []syscall.Errno{
	syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS, syscall.EIO, syscall.ESTALE, syscall.ENODEV, syscall.ENXIO,
}

// ErrDamaged says that a file in the data folder no longer holds what was written to it.
var ErrDamaged = errors.New("a file on this host's disk is damaged, so the job restarts from checked files")

// IsDiskFault reports whether err is [ErrDamaged], or says that the disk under one of dirs is full, read-only or failing.
func IsDiskFault(err error, dirs ...string) bool {
	if errors.Is(err, ErrDamaged) {
		return true
	}
	var path string
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		path, err = e.Path, e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		path, err = e.New, e.Err
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains(diskErrors, errno) && slices.ContainsFunc(dirs, func(dir string) bool {
		return dir != "" && strings.HasPrefix(path+string(filepath.Separator), filepath.Clean(dir)+string(filepath.Separator))
	})
}
