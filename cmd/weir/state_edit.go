package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/snapshot"
)

const editHelp = "\n\nA job is changed at one checkpoint. A savepoint is never changed: --to names the new one."

// An editor carries out a command that changes state, and holds the flags that all such commands have.
type editor struct {
	*globals
	to       string
	dryRun   bool
	patience time.Duration
	asJSON   *bool
}

func newEditor(g *globals, cmd *cobra.Command) *editor {
	e := &editor{globals: g, asJSON: jsonFlag(cmd)}
	cmd.Flags().StringVar(&e.to, "to", "", "write the result as a savepoint in this new `folder`, a path or a URL, and change no job")
	cmd.Flags().BoolVar(&e.dryRun, "dry-run", false, "only check the change, and show what it would do")
	patienceFlag(cmd, &e.patience)
	return e
}

// run has change draft an edit of a job or a snapshot, applies the edit, and prints the result.
func (e *editor) run(ctx context.Context, name string, change func(*snapshot.Draft) error) (*weirpb.EditStateResponse, error) {
	if !isJobName(name) && e.to == "" && !e.dryRun {
		return nil, wrongCallf("a snapshot is never changed in place: pass --to with a folder for the new savepoint")
	}
	r, err := openSnapshot(ctx, e.globals, name, func(*snapshot.Reader) error { return nil })
	if err != nil {
		return nil, err
	}
	defer r.Close()
	draft := r.NewDraft()
	var edit *snapshot.Edit
	err = change(draft)
	if err == nil {
		edit, err = draft.Finish(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	response, err := e.apply(ctx, name, edit)
	if err != nil {
		return nil, err
	}
	if *e.asJSON {
		return response, printJSON(response)
	}
	e.print(name, response.Report)
	return response, nil
}

func (e *editor) changesJob() bool { return e.to == "" && !e.dryRun }

func (e *editor) apply(ctx context.Context, name string, edit *snapshot.Edit) (*weirpb.EditStateResponse, error) {
	if !e.changesJob() {
		// A job's checkpoint may have gone while the edit was drafted, so the snapshot is opened again.
		report, err := readSnapshot(ctx, e.globals, name, func(r *snapshot.Reader) (*weirpb.EditReport, error) {
			if e.dryRun {
				return r.Preview(ctx, edit)
			}
			to, err := openFolder(e.to)
			if err != nil {
				return nil, err
			}
			return r.WriteSavepoint(ctx, edit, to)
		})
		return &weirpb.EditStateResponse{Report: report}, err
	}
	c, err := e.client()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	defer showWaits(ctx, c, name)()
	return c.EditState(ctx, name, edit, e.patience)
}

// openFolder opens a path or a URL.
func openFolder(place string) (storage.Storage, error) {
	if strings.Contains(place, "://") {
		return storage.Open(place)
	}
	absolute, err := filepath.Abs(place)
	return storage.Dir(absolute), err
}

func (e *editor) print(name string, report *weirpb.EditReport) {
	if len(report.Tallies) == 0 {
		fmt.Println("No value differs.")
	} else {
		t := newTable("STATE", "ADDED", "CHANGED", "REMOVED")
		for _, tally := range report.Tallies {
			t.row(tally.State, number(tally.Added), number(tally.Changed), number(tally.Removed))
		}
		t.flush()
	}
	switch {
	case e.dryRun:
		notef("this was a dry run on checkpoint %d, so nothing was changed", report.Checkpoint)
	case e.changesJob():
		notef("%s is edited, as of checkpoint %d", name, report.Checkpoint)
	default:
		notef("the new savepoint is %s", e.to)
	}
}

// keyArguments is [arguments], but a key or a value may be empty.
func keyArguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		filled := make([]string, len(args))
		for i, arg := range args {
			filled[i] = arg
			if i < len(names) && arg == "" && (names[i] == "KEY" || names[i] == "VALUE") {
				filled[i] = names[i]
			}
		}
		return arguments(names...)(cmd, filled)
	}
}

func jsonKeyFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json-key", false, "read KEY as JSON even if it is a string, as dump prints it")
}

// targetFlags adds the flags that say what KEY stands for. Its result makes the target from the arguments.
func targetFlags(cmd *cobra.Command) func(state, key string) snapshot.Target {
	jsonKey, mapKey := jsonKeyFlag(cmd), cmd.Flags().String("map-key", "", "the `key` of one entry of a map state")
	return func(state, key string) snapshot.Target {
		t := snapshot.Target{State: state, Key: key, JSON: *jsonKey}
		if cmd.Flags().Changed("map-key") {
			t.MapKey = mapKey
		}
		return t
	}
}

func stateSetCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "set SNAPSHOT STATE KEY VALUE", Short: "Give a key a value", Args: keyArguments("SNAPSHOT", "STATE", "KEY", "VALUE")}
	cmd.Long = cmd.Short + ". VALUE is JSON, though a string needs no quotes. For a list it is an array." + editHelp
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if unknown, is := errors.AsType[*pflag.NotExistError](err); is && unknown.GetSpecifiedShortnames() != "" {
			return fmt.Errorf("%w: put -- before a negative number, as in `weir state set JOB STATE KEY -- -5`", err)
		}
		return err
	})
	e, targetOf := newEditor(g, cmd), targetFlags(cmd)
	index := cmd.Flags().Int("index", 0, "the `number` of a source's split, such as a partition")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target := targetOf(args[1], args[2])
		if cmd.Flags().Changed("index") {
			target.Index = index
		}
		_, err := e.run(cmd.Context(), args[0], func(d *snapshot.Draft) error { return d.Set(cmd.Context(), target, args[3]) })
		return err
	}
	return cmd
}

func stateDeleteCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "delete SNAPSHOT STATE KEY", Short: "Remove what a key holds", Args: keyArguments("SNAPSHOT", "STATE", "KEY")}
	cmd.Long = cmd.Short + "." + editHelp
	e, targetOf := newEditor(g, cmd), targetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, err := e.run(cmd.Context(), args[0], func(d *snapshot.Draft) error { return d.Delete(cmd.Context(), targetOf(args[1], args[2])) })
		return err
	}
	return cmd
}

func stateImportCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "import SNAPSHOT FILE [STATE]", Short: "Put the entries of a dump or of a CSV file", Args: thenState("SNAPSHOT", "FILE")}
	cmd.Long = cmd.Short + ". FILE may be - for the standard input. CSV needs STATE." + editHelp
	e, flags := newEditor(g, cmd), cmd.Flags()
	var options snapshot.ImportOptions
	flags.BoolVar(&options.Replace, "replace", false, "first empty the states that STATE or the file names")
	flags.StringVar(&options.KeyColumn, "key-column", "key", "the `name` of the CSV column with the key")
	flags.StringVar(&options.ValueColumn, "value-column", "value", "the `name` of the CSV column with the value")
	decimal := flags.String("decimal", "", "the decimal `mark` of CSV, if the file does not show it: . or ,")
	layout := flags.String("time-layout", "", "the `layout` of times in CSV, as in Go, such as 2/1/2006")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		options.State, options.CSV = stateArgument(args[2:]), []format.Option{format.TimeLayout(*layout)}
		if *decimal == "." || *decimal == "," {
			options.CSV = append(options.CSV, format.Decimal((*decimal)[0]))
		} else if *decimal != "" {
			return wrongCall{errors.New("--decimal must be . or ,")}
		}
		file := os.Stdin
		if args[1] != "-" {
			file, err = os.Open(args[1])
			if err != nil {
				return err
			}
			defer file.Close()
		}
		_, err = e.run(cmd.Context(), args[0], func(d *snapshot.Draft) error { return d.Import(cmd.Context(), file, options) })
		return err
	}
	return cmd
}
