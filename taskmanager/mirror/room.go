package mirror

import (
	"fmt"
	"io/fs"
	"path/filepath"
)

// checkRoom returns an error if the mirrors, once they have caught up, would leave too little for this host's jobs.
// Beside the disk's reserve, those get as much again as their local copies take, since compactions may need that.
func (k *Keeper) checkRoom() error {
	missing := k.missingBytes()
	space, err := k.config.Measure()
	if err != nil {
		return err
	}
	reserved := space.Reserve() + k.copiesBytes.Load()
	if space.Free-missing < reserved {
		return fmt.Errorf("its disk has %d MiB free, mirrors need %d MiB more, and %d MiB are kept for its jobs: free some room, or add a TaskManager",
			space.Free>>20, missing>>20, reserved>>20)
	}
	return nil
}

// makeRoom has mirrors give up, the largest first, until there is enough room.
func (k *Keeper) makeRoom() {
	if len(k.mirrors) == 0 {
		return
	}
	k.measureCopies()
	for m := k.largest(); m != nil; m = k.largest() {
		err := k.checkRoom()
		if err == nil {
			return
		}
		m.stop(err)
		<-m.ended
	}
}

func (k *Keeper) measureCopies() {
	var sum int64
	// Files come and go during the walk, and those that cannot be read do not count.
	_ = filepath.WalkDir(k.config.CopiesDir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			sum += info.Size()
		}
		return nil
	})
	k.copiesBytes.Store(sum)
}
