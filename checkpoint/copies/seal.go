package copies

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"time"

	"github.com/zeebo/xxh3"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A copy is sealed when it has been checked, so that a restart need not read it again. The seal is the file's time
// of modification, set to a time in the past that depends on the file's checksum and on this boot of the machine.
//
//   - A write to the file changes its time, and so breaks the seal.
//   - A crash of the machine can leave anything in a file that was never synced. The next boot honours no seal.
//   - A hard link has the seal of its file.
//
// A seal says nothing of what the disk itself may have done since. So only a reader whose files carry checksums of
// their own may rely on it, and that reader must call [Cache.Distrust] when a read fails.

// sealBits puts every seal before the year 2005, in whole seconds, which any file system can store.
const sealBits = 30

// sealOf returns the seal of f for this boot. There is none if the system does not tell one boot from another.
func sealOf(f *weirpb.File) (seal time.Time, ok bool) {
	boot := bootID()
	sum := xxh3.Hash(append(binary.BigEndian.AppendUint64([]byte(boot), uint64(f.GetSize())), f.GetSha256()...))
	return time.Unix(int64(sum>>(64-sealBits)), 0), boot != ""
}

// seal marks the copy of f as checked. If that fails, the copy is only checked again.
func (c *Cache) seal(f *weirpb.File) {
	if seal, ok := sealOf(f); ok {
		_ = os.Chtimes(c.pathOf(f), time.Time{}, seal)
	}
}

// Trusts reports whether there is a copy of f that has been checked since the machine started, and not written to since.
func (c *Cache) Trusts(f *weirpb.File) bool {
	info, err := os.Stat(c.pathOf(f))
	seal, ok := sealOf(f)
	return ok && err == nil && info.Size() == f.GetSize() && info.ModTime().Equal(seal)
}

// FetchUnread is [Cache.FetchAll], but does not read a copy that the cache trusts if checksItself reports true for its
// name. The caller must then call [Cache.Distrust] if it cannot read a file, or finds it damaged.
func (c *Cache) FetchUnread(ctx context.Context, files []*weirpb.File, checksItself func(name string) bool) ([]string, error) {
	return fetchEach(ctx, files, func(ctx context.Context, f *weirpb.File) (string, error) {
		if checksItself(f.GetName()) && c.Trusts(f) {
			return c.pathOf(f), nil
		}
		return c.Fetch(ctx, f)
	})
}

// Distrust breaks the seals of all copies, so that each is checked before its next use, by any process.
func (c *Cache) Distrust() {
	names, _ := copiesIn(c.dir)
	for _, name := range names {
		// This fails if the copy has gone, or if the disk cannot be written. No job starts on such a disk.
		_ = os.Chtimes(filepath.Join(c.dir, name), time.Time{}, time.Now())
	}
}
