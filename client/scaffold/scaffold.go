// Package scaffold writes the module that a new job starts from.
package scaffold

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weirstream/weir"
)

const (
	// library is the folder of a job's own copy of Weir, which has no published version to require.
	library = "third_party/weir"
	starter = "examples/starter/"

	maxNameLength = 63
)

const goMod = `module example.com/%s

go %s

require github.com/weirstream/weir v0.0.0

replace github.com/weirstream/weir => ./` + library + `

require (
%s)
`

var (
	notInName   = regexp.MustCompile(`[^A-Za-z0-9_]+`)
	goVersion   = regexp.MustCompile(`(?m)^go (\S+)`)
	requirement = regexp.MustCompile(`(?m)^(?:\t|require )(\S+ v\S+)`)
)

// Write makes dir a module with a job, its test and a copy of Weir's library.
// The job is named after dir. If dir has any of those files, nothing is written.
func Write(dir string) error {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	files, err := module(jobName(filepath.Base(absolute)))
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(files))
	for _, name := range append([]string{library}, names...) {
		target := filepath.Join(dir, name)
		if _, err := os.Lstat(target); err == nil {
			return fmt.Errorf("%s exists, so nothing was written: name a new folder", target)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot write a job to %s: %w", dir, errors.Unwrap(err))
		}
	}
	for _, name := range names {
		target := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(target, files[name], 0o666); err != nil {
			return err
		}
	}
	return nil
}

// jobName keeps as much of a folder's name as suits both a job and a module.
func jobName(folder string) string {
	name := strings.Trim(notInName.ReplaceAllString(folder, "-"), "-_")
	return cmp.Or(name[:min(len(name), maxNameLength)], "job")
}

// module returns the files of a new job, by path.
func module(name string) (map[string][]byte, error) {
	files := make(map[string][]byte)
	err := fs.WalkDir(weir.Source, ".", func(source string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case strings.HasPrefix(source, starter):
			files[path.Base(source)], err = weir.Source.ReadFile(source)
		case !strings.HasSuffix(source, "_test.go") && !strings.Contains(source, "/testdata/"):
			files[path.Join(library, source)], err = weir.Source.ReadFile(source)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	files["main.go"] = bytes.Replace(files["main.go"], []byte(`"starter"`), []byte(strconv.Quote(name)), 1)
	files["go.mod"], files["go.sum"] = jobModFile(name, files[library+"/go.mod"]), files[library+"/go.sum"]
	return files, nil
}

// jobModFile requires all that Weir does, so that the job builds with any
// connector and no `go mod tidy`.
func jobModFile(name string, weirModFile []byte) []byte {
	var indirect []string
	for _, line := range requirement.FindAllSubmatch(weirModFile, -1) {
		indirect = append(indirect, "\t"+string(line[1])+" // indirect\n")
	}
	slices.Sort(indirect)
	return fmt.Appendf(nil, goMod, name, goVersion.FindSubmatch(weirModFile)[1], strings.Join(indirect, ""))
}
