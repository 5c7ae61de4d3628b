package storage

import (
	"errors"
	"fmt"
	"path"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Open returns the storage at file:///folder or s3://bucket/folder, without
// touching it. What follows the scheme is taken as it is, with no escapes.
func Open(url string) (Storage, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	switch {
	case scheme == "file" && path.IsAbs(rest):
		return Dir(rest), nil
	case scheme == "s3":
		bucket, folder, _ := strings.Cut(rest, "/")
		s, err := openS3(bucket)
		err = errors.Join(err, checkPrefix(folder))
		if err != nil {
			return nil, fmt.Errorf("storage %q: %w", url, err)
		}
		return Sub(s, folder), nil
	}
	return nil, fmt.Errorf("storage %q: want file:///folder or s3://bucket/folder", url)
}

// At returns the folder at loc. A location with no URL is a folder of served,
// the JobManager's own storage.
func At(loc *weirpb.Location, served Storage) (Storage, error) {
	if err := checkPrefix(loc.GetFolder()); err != nil {
		return nil, fmt.Errorf("storage folder %w", err)
	}
	if loc.GetUrl() == "" {
		if served == nil {
			return nil, fmt.Errorf("storage folder %q is on a JobManager that serves none", loc.GetFolder())
		}
		return Sub(served, loc.GetFolder()), nil
	}
	s, err := Open(loc.GetUrl())
	if err != nil {
		return nil, err
	}
	return Sub(s, loc.GetFolder()), nil
}
