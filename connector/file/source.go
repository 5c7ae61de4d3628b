package file

import (
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/time/rate"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

// MaxLineBytes is the length of the longest line, or CSV row, that a source reads. A longer one is rejected.
const MaxLineBytes = 64 << 20

// Option adjusts a source.
type Option func(*sourceConfig)

type sourceConfig struct {
	mode  mode
	every time.Duration
	// rangeBytes is how much of a file makes a split.
	rangeBytes int64
	// settle is how long a watched file must be unchanged before it is read.
	settle time.Duration
	// uploadWait is how long a watched file that looks unfinished must be unchanged before it counts as whole.
	uploadWait time.Duration
	// retire is how long a followed file must be out of the path, and quiet, before it is closed.
	retire time.Duration
	// spread and rereadTruncated say that the options of those names were given.
	spread, rereadTruncated bool

	perSecond     float64
	encoding      encoding.Encoding
	formatOptions []format.Option
	err           error
}

type mode int

const (
	once mode = iota
	watch
	follow
)

// wholeFile is a range that no file outgrows.
const wholeFile = math.MaxInt64

// Watch keeps looking for new files, at the given interval, so the source never ends.
// A file stays the same file when it is renamed. One subtask reads all files, unless [Spread] is given.
func Watch(every time.Duration) Option { return endless(watch, every) }

// Follow keeps reading local files as they grow, and looks for new ones, at the
// given interval. A line is read once its end is there. A file stays the same
// file when it is renamed, so logs may be rotated that way.
func Follow(every time.Duration) Option { return endless(follow, every) }

func endless(m mode, every time.Duration) Option {
	return func(c *sourceConfig) {
		if c.mode != once || every <= 0 {
			c.err = errors.New("give one of Watch and Follow, with an interval above zero")
		}
		c.mode, c.every, c.rangeBytes = m, every, wholeFile
	}
}

// Spread has all subtasks share the files that [Watch] finds, if the source has no event time.
// It is a promise that no file is renamed once it is in the path: one that is may be read twice.
func Spread() Option { return func(c *sourceConfig) { c.spread = true } }

// UploadWait says how long [Watch] waits for a file that looks unfinished to change, before it
// takes the file as it is. Such a file has a last line with no end, is a part of an archive, or has a
// name such as day.csv.part. The default is 30 s.
func UploadWait(d time.Duration) Option {
	return func(c *sourceConfig) {
		c.uploadWait = d
		if d < 0 {
			c.err = errors.New("UploadWait cannot be negative")
		}
	}
}

// RereadTruncated reads a file from its start when it has been truncated or rewritten, and
// logs a warning where the job would otherwise fail. Lines that were not yet read are lost.
func RereadTruncated() Option { return func(c *sourceConfig) { c.rereadTruncated = true } }

// InOrder has one subtask read each file from start to end. Without it, a large file is read by several at once.
func InOrder() Option { return func(c *sourceConfig) { c.rangeBytes = wholeFile } }

// Rate limits the whole job to so many records a second. Zero means no limit.
func Rate(perSecond float64) Option {
	return func(c *sourceConfig) {
		c.perSecond = perSecond
		if !(perSecond >= 0) {
			c.err = errors.New("the rate cannot be negative")
		}
	}
}

// Encoding names the encoding of files that have no byte order mark, such as charmap.Windows1252. Without it they are UTF-8.
func Encoding(e encoding.Encoding) Option { return func(c *sourceConfig) { c.encoding = e } }

// reader is one subtask of a source.
type reader[T any] struct {
	*lister
	newDecoder func([]format.Option) (decoder[T], error)
	// openTable is nil if the files are text. Otherwise newDecoder is not used.
	openTable SourceFormat[T]
	counter   lineCounter
	// resumed has an element for each watched file that is being read again after it has stepped aside.
	resumed chan struct{}
	// spare is the buffer of a scanner that has finished, since memory costs most when it is first used.
	spare atomic.Pointer[[]byte]
	// openFiles counts the passes that are reading.
	openFiles atomic.Int64
}

func newSource[T any](path string, options []Option, newDecoder func([]format.Option) (decoder[T], error)) stream.Source[T, Position] {
	config := sourceConfig{rangeBytes: 16 << 20, settle: time.Second, uploadWait: 30 * time.Second, retire: time.Minute}
	for _, option := range options {
		option(&config)
	}
	if config.mode == follow || config.encoding != nil {
		config.rangeBytes = wholeFile
	}
	if config.mode == follow && strings.HasPrefix(path, s3Scheme) {
		config.err = errors.New("objects in S3 do not grow: use Watch in place of Follow")
	}
	return func(s *stream.Subtask) stream.Reader[T, Position] {
		_, formatErr := newDecoder(config.formatOptions)
		files, pattern, err := storeOf(path)
		err = errors.Join(config.err, formatErr, err)
		if err != nil {
			s.Refuse(err)
		}
		l := &lister{sourceConfig: config, s: s, files: loggedIn(files, s), pattern: pattern, seen: newSightings(), savedRanges: map[string]int64{}}
		if config.perSecond > 0 {
			// A burst of 20 ms makes up for sleeps that last too long.
			l.limiter = rate.NewLimiter(rate.Limit(config.perSecond), int(min(max(config.perSecond/50, 1), math.MaxInt32)))
		}
		return &reader[T]{lister: l, newDecoder: newDecoder, resumed: make(chan struct{}, maxResumed)}
	}
}
