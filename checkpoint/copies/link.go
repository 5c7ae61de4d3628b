package copies

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Link gives the cache in the folder to each copy that it lacks and the cache in the folder from has, as a hard link.
// Either cache may be in use.
func Link(from, to string) error {
	names, err := copiesIn(from)
	if err != nil || len(names) == 0 {
		return err
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	for _, name := range names {
		if filepath.Ext(name) != "" {
			continue // It is still being downloaded.
		}
		err := os.Link(filepath.Join(from, name), filepath.Join(to, name))
		if err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
