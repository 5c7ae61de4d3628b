package file

import (
	"os"
	"path/filepath"
	"time"
)

// rotated finds followed files that were closed because they had left the path and gone quiet,
// and that have grown since. A program may keep a rotated log open for as long as it likes.
type rotated struct {
	due time.Time
	// folders holds the files in the folders that the current listing has searched. It is nil if no search is due.
	folders map[string][]entry
}

// begin starts a listing. Folders are searched only once in the given time.
func (r *rotated) begin(now time.Time, every time.Duration) {
	r.folders = nil
	if !now.Before(r.due) {
		r.folders, r.due = map[string][]entry{}, now.Add(every)
	}
}

// hasGrown reports whether a file is still in its folder, under any name, and has another size.
func (r *rotated) hasGrown(at Position) bool {
	if r.folders == nil {
		return false
	}
	folder := filepath.Dir(at.Path)
	files, searched := r.folders[folder]
	if !searched {
		files, _ = filesIn(folder) // The next search tries again.
		r.folders[folder] = files
	}
	for _, file := range files {
		if file.stamp.isSameFile(at.Stamp) {
			return file.stamp.Size != at.Stamp.Size
		}
	}
	return false
}

// filesIn returns the regular files in a folder, hidden or not.
func filesIn(folder string) (files []entry, err error) {
	children, err := os.ReadDir(folder)
	for _, child := range children {
		if info, err := child.Info(); err == nil && info.Mode().IsRegular() {
			path := filepath.Join(folder, child.Name())
			files = append(files, entry{path, stampOf(path, info)})
		}
	}
	return files, err
}
