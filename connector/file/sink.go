package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode"

	"github.com/weirstream/weir/stream"
)

// SinkOption adjusts a sink.
type SinkOption[T any] func(*sinkConfig[T])

type sinkConfig[T any] struct {
	folder func(T) string
	// calendar is nil without ByTime, and rolling is zero if each checkpoint ends all files.
	calendar    *calendar
	rolling     rolling
	compression Compression
	verbatim    bool
	err         error
}

// ByFolder puts each record in a folder below the sink's, such as "2026/03/14".
// A record is rejected if its folder would be hidden, or outside the sink's.
func ByFolder[T any](folder func(T) string) SinkOption[T] {
	return func(c *sinkConfig[T]) { c.folder = folder }
}

// LineSink writes each string as a line, to files in dir that end in .txt. It rejects a string that holds a line end.
func LineSink(dir string, options ...SinkOption[string]) stream.Sink[string] {
	return newSink(dir, options, func(config sinkConfig[string]) (encoder[string], error) {
		return textEncoder(config, ".txt", nil, appendLine), nil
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
	layout
	append func(dst []byte, record T) ([]byte, error)
}

// layout says how encoded records become a file.
type layout struct {
	extension string
	header    []byte
	// pieceBytes of encoded records are written at once. pack and join may be nil, and are otherwise as in [SinkFormat].
	pieceBytes int
	pack       func(dst, records []byte) ([]byte, error)
	join       func(ctx context.Context, file io.Writer, pieces *io.SectionReader) error
}

func newSink[T any](dir string, options []SinkOption[T], newEncoder func(sinkConfig[T]) (encoder[T], error)) stream.Sink[T] {
	var config sinkConfig[T]
	for _, option := range options {
		option(&config)
	}
	if config.folder != nil && config.calendar != nil {
		config.err = errors.Join(config.err, errors.New("give one of ByFolder and ByTime"))
	}
	return func(s *stream.Subtask) func(T) error {
		format, formatErr := newEncoder(config)
		files, root, err := storeOf(dir)
		err = errors.Join(config.err, formatErr, err)
		if err != nil {
			s.Refuse(err)
		}
		w := newWriter(s, loggedIn(files, s), dir, root, format.layout, config.rolling)
		folderOf := config.folder
		if config.calendar != nil {
			w.periods = newPeriods(s, *config.calendar)
			folderOf = func(T) string { return w.periods.folderOf(s.Time()) }
		}
		var line []byte
		appendRecord := format.append
		return func(record T) (err error) {
			var folder string
			if folderOf != nil {
				folder = folderOf(record)
				if err := w.checkFolder(folder); err != nil {
					return refuseRecord(s, record, err)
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
	return refuseRecord(s, record, err)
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
