package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

const defaultAddress = "127.0.0.1:6123"

// globals holds the flags that every command takes.
type globals struct {
	jobManagers     []string
	credentialsFile string
	// parsed is set once the command line is known to be well formed.
	parsed bool
}

func (g *globals) define(flags *pflag.FlagSet) {
	flags.StringSliceVar(&g.jobManagers, "jobmanager", []string{defaultAddress}, "comma-separated `addresses` of JobManagers")
	flags.StringVar(&g.credentialsFile, "credentials", "", "the cluster's PEM `file` (default: weir/credentials.pem in the user's config folder)")
	readFromEnvironment(flags)
}

// complete fills in flags from their variables, and checks the global ones.
func (g *globals) complete(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		for _, name := range f.Annotations[variableAnnotation] {
			if value := os.Getenv(name); value != "" && !f.Changed {
				if invalid := f.Value.Set(value); invalid != nil {
					err = errors.Join(err, fmt.Errorf("%s is %q: %w", name, value, invalid))
				}
			}
		}
	})
	for i, address := range g.jobManagers {
		g.jobManagers[i] = strings.TrimSpace(address)
		err = errors.Join(err, checkAddress("--jobmanager", g.jobManagers[i]))
	}
	err = errors.Join(err, cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	g.parsed = err == nil
	return err
}

func (g *globals) credentialsPath() (string, error) {
	if g.credentialsFile != "" {
		return g.credentialsFile, nil
	}
	return credentials.DefaultPath()
}

const variableAnnotation = "variable"

// readFromEnvironment gives each flag that is defined so far a WEIR_* variable.
func readFromEnvironment(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "WEIR_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		f.Annotations = map[string][]string{variableAnnotation: {name}}
		f.Usage += " [" + name + "]"
	})
}

func checkAddress(flag, address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return wrongCallf("%s is %q: want HOST:PORT, such as %s", flag, address, defaultAddress)
	}
	return nil
}

// arguments requires exactly the named arguments.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " and "))
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		case slices.Contains(args, ""):
			return fmt.Errorf("%s is empty", names[slices.Index(args, "")])
		}
		return nil
	}
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

// byteSize is a flag such as 512MiB.
type byteSize int64

func (*byteSize) Type() string { return "size" }

func (b *byteSize) String() string { return strconv.FormatInt(int64(*b), 10) }

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64 {
		return errors.New("want a size such as 512MiB or 4GiB")
	}
	*b = byteSize(size)
	return nil
}

// portRange is a flag such as 6200-6299.
type portRange struct{ first, last uint16 }

func (*portRange) Type() string { return "range" }

func (r *portRange) String() string {
	if r.first == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%d", r.first, r.last)
}

func (r *portRange) Set(text string) error {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || first > last {
		return errors.New("want ports such as 6200-6299")
	}
	r.first, r.last = uint16(first), uint16(last)
	return nil
}

// count is a flag that is 1 or more, if it is given.
type count uint32

func (*count) Type() string { return "number" }

func (c *count) String() string { return strconv.FormatUint(uint64(*c), 10) }

func (c *count) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || n == 0 {
		return errors.New("want a whole number, 1 or more")
	}
	*c = count(n)
	return nil
}

// backend is a flag that names a state backend.
type backend weirpb.Backend

func (*backend) Type() string { return "heap|pebble" }

func (b *backend) String() string {
	if *b == 0 {
		return ""
	}
	return strings.ToLower(weirpb.Backend(*b).String())
}

func (b *backend) Set(text string) error {
	*b = backend(weirpb.Backend_value[strings.ToUpper(text)])
	if *b == 0 {
		return errors.New("want heap or pebble")
	}
	return nil
}

// instant is a flag that is a time with its zone, or a date, which begins at midnight UTC.
type instant time.Time

const exampleInstant = "2026-03-14T08:30:00Z"

func (*instant) Type() string { return "time" }

func (i *instant) String() string {
	if time.Time(*i).IsZero() {
		return ""
	}
	return time.Time(*i).Format(time.RFC3339Nano)
}

func (i *instant) Set(text string) error {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil && !t.IsZero() {
			*i = instant(t)
			return nil
		}
	}
	return errors.New("want a date, or a time with its zone, such as " + exampleInstant)
}
