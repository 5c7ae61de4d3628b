package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

// deletionPoll is how often a followed file is checked for deletion, if the source's interval is longer.
// Once a file is deleted, only this process can tell where it ended.
const deletionPoll = 100 * time.Millisecond

// maxFollowed bounds the files that a source holds open.
const maxFollowed = 4096

func checkFollowable(found []entry) error {
	if len(found) > maxFollowed {
		return stream.Fatal(fmt.Errorf("%d files are more than the %d that can be followed: narrow the path, or use Watch", len(found), maxFollowed))
	}
	byInode := map[uint64]string{}
	for _, file := range found {
		if other, ok := byInode[file.stamp.Inode]; ok {
			a, errA := os.Stat(other)
			b, errB := os.Stat(file.name)
			if errA == nil && errB == nil && a.Sys().(*syscall.Stat_t).Dev != b.Sys().(*syscall.Stat_t).Dev {
				return stream.Fatal(fmt.Errorf("%s and %s are on different file systems: follow each with a source of its own", other, file.name))
			}
		}
		byInode[file.stamp.Inode] = file.name
	}
	return nil
}

// follower is the reading of a file that grows.
type follower[T any] struct {
	*pass[T]
	file    *os.File
	grew    time.Time
	deleted bool
	// told is the last position that the subtask has been given with no record.
	told Position
}

// follow reads a file as it grows, until it is deleted or has left the source's path.
func (p *pass[T]) follow(ctx context.Context) error {
	file, now, err := p.openFollowed()
	if errors.Is(err, fs.ErrNotExist) {
		return p.concludeGone()
	}
	if err != nil {
		return err
	}
	defer file.Close()
	note := noteOf(p.s, p.at.Stamp)
	if err := note.remove(); err != nil {
		return err
	}
	size := p.at.Stamp.Size
	p.at = p.at.in(now)
	p.at.Stamp.Size = size // so that restamp sees whether it has shrunk
	p.at.Done = false
	f := &follower[T]{pass: p, file: file, grew: time.Now()}
	p.open = func(offset int64) (io.ReadCloser, error) { return f.openAt(ctx, offset) }
	err = p.readOrRewind(ctx)
	for errors.Is(err, errChanged) {
		err = p.readOrRewind(ctx)
	}
	if err != nil {
		return p.conclude(err)
	}
	if err := noteOf(p.s, p.at.Stamp).write(p.at); err != nil {
		p.s.Logger().Warn("could not note where a file ended", zap.String("file", p.at.Path), zap.Error(err))
	}
	if f.deleted {
		p.at = p.at.rewound() // the next file with this inode is another
	}
	// What was read since the last checkpoint could not be read again after a crash.
	defer p.s.AskForCheckpoint()
	return p.conclude(nil)
}

// concludeGone ends the split of a file that cannot be found, if nothing of it is lost or the user has given it up.
func (p *pass[T]) concludeGone() error {
	var err error
	switch end, noted := noteOf(p.s, p.at.Stamp).read(); {
	case !noted:
		err = p.skipOrFail("it is gone, and whatever it had after line %d is lost. Put it back, or skip this to go on without it", p.at.Lines)
	case end.offset != p.at.Offset:
		err = p.skipOrFail("it is gone, and its lines %d to %d are lost, since no checkpoint had them. Skip this to go on without them", p.at.Lines+1, end.lines)
	}
	if err != nil {
		return err
	}
	p.at.Rewinds++
	return p.conclude(nil)
}

func (f *follower[T]) openAt(ctx context.Context, offset int64) (io.ReadCloser, error) {
	if _, err := f.restamp(); err != nil {
		return nil, err
	}
	if f.at.Stamp.Size < offset {
		return nil, errMismatch
	}
	return io.NopCloser(&tailReader{file: f.file, offset: offset, wait: func() error { return f.wait(ctx) }}), nil
}

// restamp brings the position's stamp up to date, and returns the one before. It returns errMismatch if the file has shrunk.
func (f *follower[T]) restamp() (Stamp, error) {
	before := f.at.Stamp
	info, err := f.file.Stat()
	if err != nil {
		return before, err
	}
	f.at.Stamp, f.deleted = stampOf(f.at.Path, info), unlinked(info)
	f.at.Stamp.Born = cmp.Or(before.Born, f.at.Stamp.Born)
	if f.at.Stamp.Size < before.Size {
		return before, errMismatch
	}
	return before, nil
}

func unlinked(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 0 }

// wait is called at the file's end. It returns nil when it is time to read again, and io.EOF if no more will come.
func (f *follower[T]) wait(ctx context.Context) error {
	wasDeleted := f.deleted
	before, err := f.restamp()
	if err != nil {
		return err
	}
	// One more read follows any change of size, and the deletion, so that nothing is left when the file is closed.
	switch now := f.at.Stamp; {
	case now.Size != before.Size || f.deleted && !wasDeleted:
		f.grew = time.Now()
		return nil
	case f.deleted:
		return io.EOF
	case now.Changed != before.Changed:
		f.at.Unverified = true
		return errChanged
	}
	seen, _ := f.seen.get(f.name)
	f.at.Path = cmp.Or(seen.name, f.at.Path)
	if seen.misses > 0 && min(time.Since(seen.missed), time.Since(f.grew)) > f.retire {
		return io.EOF
	}
	// A checkpoint should have the new name after a rotation, and be past lines that made no record.
	if f.at != f.told {
		f.told = f.at
		if err := f.out.Advance(f.at); err != nil {
			return err
		}
	}
	if err := f.out.CaughtUp(); err != nil {
		return err
	}
	return f.rest(ctx)
}

// rest waits for the source's interval, or until the file is deleted.
func (f *follower[T]) rest(ctx context.Context) error {
	for left := f.every; ; left -= deletionPoll {
		if err := retry.Sleep(ctx, min(left, deletionPoll)); err != nil || left <= deletionPoll {
			return err
		}
		if info, err := f.file.Stat(); err != nil || unlinked(info) {
			return err
		}
	}
}

// openFollowed opens a file where it was last seen, or under whatever name it has in that folder by now.
func (p *pass[T]) openFollowed() (*os.File, entry, error) {
	path := p.at.Path
	if seen, _ := p.seen.get(p.name); seen.stamp.mayBeSameFile(p.at.Stamp) {
		path = seen.name
	}
	if f, now, err := openSame(path, p.at.Stamp); !errors.Is(err, fs.ErrNotExist) {
		return f, now, err
	}
	files, err := filesIn(filepath.Dir(path))
	for _, file := range files {
		if file.stamp.mayBeSameFile(p.at.Stamp) {
			return openSame(file.name, p.at.Stamp)
		}
	}
	return nil, entry{}, cmp.Or(err, fs.ErrNotExist)
}

// openSame opens a path if it names the file that had the stamp.
func openSame(path string, stamp Stamp) (*os.File, entry, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, entry{}, err
	}
	info, err := f.Stat()
	if err == nil {
		if now := stampOf(path, info); now.mayBeSameFile(stamp) {
			return f, entry{path, now}, nil
		}
	}
	return nil, entry{}, errors.Join(cmp.Or(err, fs.ErrNotExist), f.Close())
}
