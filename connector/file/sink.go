package file

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"github.com/weirstream/weir/stream"
)

// SinkOption adjusts a sink.
type SinkOption[T any] func(*sinkConfig[T])

type sinkConfig[T any] struct {
	folder   func(T) string
	verbatim bool
}

// ByFolder puts each record in a folder below the sink's, such as "2026/03/14".
// A record is rejected if its folder would be hidden, or outside the sink's.
func ByFolder[T any](folder func(T) string) SinkOption[T] {
	return func(c *sinkConfig[T]) { c.folder = folder }
}

// LineSink writes each string as a line, to files in dir that end in .txt. It rejects a string that holds a line end.
func LineSink(dir string, options ...SinkOption[string]) stream.Sink[string] {
	return newSink(dir, options, func(sinkConfig[string]) (encoder[string], error) {
		return encoder[string]{extension: ".txt", append: appendLine}, nil
	})
}

func appendLine(dst []byte, line string) ([]byte, error) {
	if strings.IndexByte(line, '\n') >= 0 || strings.IndexByte(line, '\r') >= 0 {
		return nil, errors.New("it holds a line end, and would be read as two records: use JSONSink")
	}
	return append(append(dst, line...), '\n'), nil
}

// encoder is an output format, for one subtask.
type encoder[T any] struct {
	extension string
	header    []byte
	append    func(dst []byte, record T) ([]byte, error)
}

func newSink[T any](dir string, options []SinkOption[T], newEncoder func(sinkConfig[T]) (encoder[T], error)) stream.Sink[T] {
	var config sinkConfig[T]
	for _, option := range options {
		option(&config)
	}
	return func(s *stream.Subtask) func(T) error {
		format, formatErr := newEncoder(config)
		files, root, err := storeOf(dir)
		err = errors.Join(formatErr, err)
		if err != nil {
			s.Refuse(err)
		}
		w := newWriter(s, loggedIn(files, s), dir, root, format.extension, format.header)
		var line []byte
		appendRecord := format.append
		return func(record T) (err error) {
			var folder string
			if config.folder != nil {
				folder = config.folder(record)
				if err := w.checkFolder(folder); err != nil {
					return s.Reject(rejectOf(record, err))
				}
			}
			// A line that goes where the last one went is encoded in place. Any other must be good before a file is made for it.
			if d := w.latest; d != nil && d.folder == folder {
				longer, err := appendRecord(d.buffer, record)
				if err != nil {
					return unwritable(s, record, err)
				}
				return w.extend(d, longer)
			}
			line, err = appendRecord(line[:0], record)
			if err != nil {
				return unwritable(s, record, err)
			}
			return w.write(folder, line)
		}
	}
}

// unwritable rejects a record that cannot be encoded, unless the error says that the record is not at fault.
func unwritable[T any](s *stream.Subtask, record T, err error) error {
	if !stream.BlamesRecord(err) {
		return err
	}
	return s.Reject(rejectOf(record, err))
}

const (
	maxFolderBytes = 512
	maxNameBytes   = 255
)

func (w *writer) checkFolder(folder string) error {
	if folder == "" || w.drafts[folder] != nil {
		return nil
	}
	if len(folder) > maxFolderBytes {
		return fmt.Errorf("its folder %.40q… is longer than %d bytes", folder, maxFolderBytes)
	}
	if !fs.ValidPath(folder) || strings.Contains(folder, `\`) || strings.ContainsFunc(folder, unicode.IsControl) {
		return fmt.Errorf("its folder %q is not a plain path inside the output folder", folder)
	}
	for name := range strings.SplitSeq(folder, "/") {
		if hidden(name) || len(name) > maxNameBytes || strings.HasPrefix(name, w.prefix) {
			return fmt.Errorf("its folder %q has a name that is hidden, longer than %d bytes or like those of the sink's files", folder, maxNameBytes)
		}
	}
	return nil
}
