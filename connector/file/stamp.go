package file

import (
	"io/fs"
	"syscall"
)

// Stamp tells one state of a file from another.
type Stamp struct {
	Size int64
	// ETag is set for an object, and the others for a local file. The times are in nanoseconds.
	ETag     string
	Modified int64
	Inode    uint64
	// Changed is the inode's time of change, which no program can set back. It is zero in the stamps of the first release.
	Changed int64
	// Born is when the file was made, or zero if that is not known. It tells apart two files that had the same inode.
	Born int64
}

// stampOf returns the stamp of a local file that has, or has just had, the given path.
func stampOf(path string, info fs.FileInfo) Stamp {
	stat := info.Sys().(*syscall.Stat_t)
	changed, born := timesOf(path, stat)
	return Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano(), Inode: stat.Ino, Changed: changed, Born: born}
}

// identity is what stays the same when a file is renamed: a local file's inode, or an object's contents.
type identity struct {
	inode uint64
	etag  string
}

func (s Stamp) identity() identity { return identity{s.Inode, s.ETag} }

// mayBeSameFile reports whether two stamps can be of one file.
func (s Stamp) mayBeSameFile(other Stamp) bool {
	return s.identity() == other.identity() && (s.Born == other.Born || s.Born == 0 || other.Born == 0)
}

// isSameFile reports whether two stamps are of one local file for certain.
func (s Stamp) isSameFile(other Stamp) bool {
	return s.Inode != 0 && s.Inode == other.Inode && (s.Born != 0 && s.Born == other.Born || s.mayBeSameFile(other) && s.sameWriting(other))
}

// sameWriting reports whether a file's size and date are as they were. They are after a rename or a chmod.
func (s Stamp) sameWriting(other Stamp) bool {
	return s.identity() == other.identity() && s.Size == other.Size && s.Modified == other.Modified
}

// untouchedSince reports whether nothing shows that a file was changed after the earlier stamp.
func (s Stamp) untouchedSince(earlier Stamp) bool {
	return s == earlier || earlier.Changed == 0 && s.sameWriting(earlier)
}
