package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
)

// A mark is a small file beside a manifest, which says that the snapshot is complete. It holds a stored message
// that points at the manifest, followed by the SHA-256 of that message.
const (
	markName    = "completed"
	markMagic   = "WEIRDONE"
	maxMarkSize = 4 << 10
)

// MarkName returns the name of the mark that [MarkCompleted] writes for a manifest.
func MarkName(manifest *weirpb.File) string { return path.Join(path.Dir(manifest.GetName()), markName) }

// MarkCompleted writes the mark for a manifest. With the mark, the snapshot can be found from storage alone,
// without etcd.
func MarkCompleted(ctx context.Context, s storage.Storage, manifest *weirpb.File) error {
	data, err := encodeMessage(markMagic, manifest)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	_, err = WriteObject(ctx, s, MarkName(manifest), append(data, sum[:]...))
	return err
}

// NewestMark returns the highest checkpoint that names show as completed, or zero.
func NewestMark(names []string) (newest uint64) {
	for _, name := range names {
		if id, ok := IDOf(name); ok && IsMark(name) {
			newest = max(newest, id)
		}
	}
	return newest
}

// IsMark reports whether a name in a run's or savepoint's folder is that of a mark.
func IsMark(name string) bool {
	return path.Base(name) == markName && path.Dir(path.Dir(name)) == "."
}

// LocateError says why no snapshot was found at a URL.
type LocateError struct {
	URL string
	Err error
}

func (e *LocateError) Error() string { return e.URL + ": " + e.Err.Error() }

func (e *LocateError) Unwrap() error { return e.Err }

// Locate is [Find] for a file:// or s3:// URL.
func Locate(ctx context.Context, url string) (*weirpb.Location, *weirpb.File, error) {
	// A checkpoint shares files with its siblings, so its root is one folder up.
	root, folder := url, ""
	if parent, base := path.Split(strings.TrimRight(url, "/")); isCheckpointFolder(base) && !strings.HasSuffix(parent, "://") {
		root, folder = parent, base
	}
	s, err := storage.Open(root)
	if err != nil {
		return nil, nil, err
	}
	folder, manifest, err := Find(ctx, s, folder)
	if err != nil {
		return nil, nil, &LocateError{url, err}
	}
	return &weirpb.Location{Url: root, Folder: folder}, manifest, nil
}

// Find returns the snapshot that a folder of root stands for. If the folder is that of a savepoint or a
// checkpoint, that is the snapshot. If it is that of a run or a job, the snapshot is the newest completed
// checkpoint in it. The manifest's name is relative to snapshotFolder, which is relative to root. Find never
// skips a damaged snapshot for an older one. If the folder is empty, the error matches [storage.ErrNotFound].
func Find(ctx context.Context, root storage.Storage, folder string) (snapshotFolder string, manifest *weirpb.File, err error) {
	objects, err := storage.Sub(root, folder).List(ctx, "")
	if err != nil {
		return "", nil, err
	}
	if len(objects) == 0 {
		return "", nil, fmt.Errorf("no snapshot there: %w", storage.ErrNotFound)
	}
	var marks []string
	for _, object := range objects {
		if object.Name == markName {
			return readMark(ctx, root, path.Join(folder, markName))
		}
		if path.Base(object.Name) == markName {
			marks = append(marks, path.Join(folder, object.Name))
		}
	}
	if len(marks) == 0 {
		return "", nil, &DamageError{path.Join(folder, markName), "missing, so the snapshot is unfinished or this folder holds none"}
	}
	candidates := lastOfEachRun(marks)
	if len(candidates) == 0 {
		return "", nil, fmt.Errorf("this folder holds savepoints: name one of them, such as %s", path.Dir(marks[len(marks)-1]))
	}
	return newest(ctx, root, candidates)
}

func isCheckpointFolder(base string) bool {
	_, ok := IDOf(base + "/")
	return ok
}

// lastOfEachRun keeps the mark of the highest checkpoint in each run's folder.
func lastOfEachRun(marks []string) []string {
	last, highest := make(map[string]string), make(map[string]uint64)
	for _, mark := range marks {
		run, base := path.Split(path.Dir(mark))
		if id, ok := IDOf(base + "/"); ok && id >= highest[run] {
			last[run], highest[run] = mark, id
		}
	}
	return slices.Sorted(maps.Values(last))
}

// newest returns the snapshot that was taken last. It goes by time, since the marks are of different runs,
// whose checkpoint ids are unrelated.
func newest(ctx context.Context, root storage.Storage, marks []string) (snapshotFolder string, manifest *weirpb.File, err error) {
	var best *weirpb.Manifest
	for _, mark := range marks {
		folder, f, err := readMark(ctx, root, mark)
		if err != nil {
			return "", nil, err
		}
		m, err := ReadManifest(ctx, storage.Sub(root, folder), f)
		if err != nil {
			return "", nil, err
		}
		if best != nil && m.Job != best.Job {
			return "", nil, fmt.Errorf("this folder holds several jobs, such as %q and %q: name the folder of one", best.Job, m.Job)
		}
		if best == nil || m.Taken.AsTime().After(best.Taken.AsTime()) {
			best, snapshotFolder, manifest = m, folder, f
		}
	}
	return snapshotFolder, manifest, nil
}

func readMark(ctx context.Context, root storage.Storage, name string) (snapshotFolder string, manifest *weirpb.File, err error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	r, err := root.Get(ctx, name)
	if err != nil {
		return "", nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxMarkSize))
	if err != nil {
		return "", nil, err
	}
	end := max(len(data)-sha256.Size, 0)
	if sum := sha256.Sum256(data[:end]); !bytes.Equal(sum[:], data[end:]) {
		return "", nil, &DamageError{name, "truncated, or wrong checksum"}
	}
	manifest = &weirpb.File{}
	if err := decodeMessage(name, data[:end], markMagic, manifest); err != nil {
		return "", nil, err
	}
	snapshotFolder, ok := strings.CutSuffix("/"+name, "/"+MarkName(manifest))
	if !ok {
		return "", nil, &DamageError{name, fmt.Sprintf("belongs to %s, which was taken out of its run's folder: a checkpoint moves only with that whole folder", path.Dir(manifest.Name))}
	}
	return strings.TrimPrefix(snapshotFolder, "/"), manifest, nil
}
