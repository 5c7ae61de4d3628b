package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/snapshot"
)

func stateCommand(g *globals) *cobra.Command {
	cmd := group("state", "Read or change the state in a savepoint, a checkpoint or a running job",
		stateListCommand(g), stateGetCommand(g), stateDumpCommand(g), stateTopCommand(g), stateDiffCommand(g), stateVerifyCommand(g),
		stateSetCommand(g), stateDeleteCommand(g), stateImportCommand(g),
		stateTokenCommand(g))
	cmd.Long = cmd.Short + `.

SNAPSHOT is a path or URL, which needs no cluster, or a job's name, which means its last checkpoint.
STATE is operator/state, or an operator's id for all of its states.`
	return cmd
}

func stateListCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "ls SNAPSHOT", Short: "List the states, with their types and sizes", Args: arguments("SNAPSHOT")}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		summary, err := readSnapshot(cmd.Context(), g, args[0], func(r *snapshot.Reader) (snapshot.Summary, error) { return r.Summarize(cmd.Context()) })
		if err != nil {
			return err
		}
		if *asJSON {
			return encodeJSON(summary)
		}
		printSummary(summary)
		return nil
	}
	return cmd
}

func printSummary(s snapshot.Summary) {
	t := newTable()
	t.row("Job", s.Job)
	t.row("Checkpoint", s.Checkpoint)
	t.row("Taken", s.Taken.Format(time.RFC3339))
	t.row("Parallelism", s.Parallelism)
	t.row("Stored", size(s.StoredBytes))
	if s.Commits > 0 {
		t.row("Commits", number(int64(s.Commits))+" that a restore finishes, unless they are done")
	}
	if s.InFlight > 0 {
		t.row("In flight", number(int64(s.InFlight))+" records")
	}
	t.flush()
	fmt.Println()
	t = newTable("STATE", "KIND", "ENTRIES", "SIZE", "TTL", "WATERMARK", "TYPE")
	for _, state := range s.States {
		types := slices.DeleteFunc([]string{state.Key, state.MapKey, state.Value}, func(text string) bool { return text == "" })
		t.row(state.State, state.Kind, number(state.Entries), size(state.Bytes),
			cmp.Or(state.TTL, "-"), cmp.Or(state.Watermark, "-"), strings.Join(types, " -> "))
	}
	t.flush()
}

func stateGetCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "get SNAPSHOT STATE KEY", Short: "Print what one key holds; KEY is a string as it is, or JSON for other types"}
	cmd.Args = keyArguments("SNAPSHOT", "STATE", "KEY")
	alwaysJSON(cmd)
	jsonKey := jsonKeyFlag(cmd)
	live := cmd.Flags().Bool("live", false, "ask the running job, and not its last checkpoint; a failure may yet roll the answer back")
	final := cmd.Flags().Bool("final", false, "as --live, but wait until a checkpoint covers the answer")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		lookup, form := (*snapshot.Reader).Lookup, weirpb.ReadStateRequest_TYPED
		if *jsonKey {
			lookup, form = (*snapshot.Reader).LookupJSON, weirpb.ReadStateRequest_JSON
		}
		if *live || *final {
			return getLive(cmd.Context(), g, &weirpb.ReadStateRequest{Job: args[0], State: args[1], Keys: [][]byte{[]byte(args[2])}, Form: form, Final: *final})
		}
		// The first lookup fetches the files that the second needs.
		r, err := openSnapshot(cmd.Context(), g, args[0], func(r *snapshot.Reader) error {
			missing := holdsNothing(args[1], args[2])
			for _, err := range lookup(r, cmd.Context(), args[1], args[2]) {
				missing = err
			}
			return missing
		})
		if err != nil {
			return err
		}
		defer r.Close()
		return printLines(lookup(r, cmd.Context(), args[1], args[2]))
	}
	return cmd
}

func stateDumpCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "dump SNAPSHOT [STATE]", Short: "Print every entry, one JSON object a line", Args: thenState("SNAPSHOT")}
	alwaysJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		state := stateArgument(args[1:])
		r, err := fetchSnapshot(cmd.Context(), g, args[0], state)
		if err != nil {
			return err
		}
		defer r.Close()
		return printUntilUnread(func(w io.Writer) error { return r.Dump(cmd.Context(), state, w) })
	}
	return cmd
}

func stateTopCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "top SNAPSHOT [STATE]", Short: "List the largest keys", Args: thenState("SNAPSHOT")}
	asJSON, n := jsonFlag(cmd), count(10)
	by := cmd.Flags().String("by", "bytes", "the `measure`: bytes, entries, value, or a number in the value, such as value.Total")
	cmd.Flags().VarP(&n, "number", "n", "how many keys to list")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := snapshot.CheckTop(*by, int(n)); err != nil {
			return wrongCall{err}
		}
		top, err := readSnapshot(cmd.Context(), g, args[0], func(r *snapshot.Reader) ([]snapshot.Ranked, error) {
			return r.Top(cmd.Context(), stateArgument(args[1:]), *by, int(n))
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return encodeJSON(top)
		}
		printTop(top)
		return nil
	}
	return cmd
}

func printTop(top []snapshot.Ranked) {
	header := []any{"STATE", "KEY", "ENTRIES", "SIZE"}
	if len(top) > 0 && top[0].Value != nil {
		header = append(header, "VALUE")
	}
	t := newTable(header...)
	for _, key := range top {
		cells := []any{key.State, string(key.Key), number(key.Entries), size(key.Bytes)}
		if key.Value != nil {
			cells = append(cells, strconv.FormatFloat(*key.Value, 'f', -1, 64))
		}
		t.row(cells...)
	}
	t.flush()
}

func stateDiffCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "diff BEFORE AFTER [STATE]", Short: "Print the entries that differ between two snapshots", Args: thenState("BEFORE", "AFTER")}
	alwaysJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		state := stateArgument(args[2:])
		before, err := fetchSnapshot(cmd.Context(), g, args[0], state)
		if err != nil {
			return err
		}
		defer before.Close()
		after, err := fetchSnapshot(cmd.Context(), g, args[1], state)
		if err != nil {
			return err
		}
		defer after.Close()
		return printLines(snapshot.Diff(cmd.Context(), before, after, state))
	}
	return cmd
}

// verdict is what `state verify --json` prints for each snapshot.
type verdict struct {
	Snapshot string `json:"snapshot"`
	OK       bool   `json:"ok"`
	Entries  int64  `json:"entries"`
	Error    string `json:"error,omitempty"`
}

func stateVerifyCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "verify SNAPSHOT...", Short: "Check every file, and decode every entry"}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		return arguments(slices.Repeat([]string{"SNAPSHOT"}, max(len(args), 1))...)(cmd, args)
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (failures error) {
		var verdicts []verdict
		for _, name := range args {
			entries, err := readSnapshot(cmd.Context(), g, name, func(r *snapshot.Reader) (int64, error) { return r.Check(cmd.Context()) })
			v := verdict{Snapshot: name, OK: err == nil, Entries: entries}
			if err != nil {
				v.Error, failures = err.Error(), errors.Join(failures, err)
			} else if !*asJSON {
				fmt.Printf("%s: sound, with %s entries\n", printable(name), number(entries))
			}
			verdicts = append(verdicts, v)
		}
		if *asJSON {
			return errors.Join(failures, encodeJSON(verdicts))
		}
		return failures
	}
	return cmd
}

// thenState wants the named arguments, and allows a state after them.
func thenState(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return arguments(slices.Concat(names, []string{"STATE"})...)(cmd, args)
		}
		return arguments(names...)(cmd, args)
	}
}

func stateArgument(rest []string) string {
	if len(rest) == 0 {
		return ""
	}
	return rest[0]
}

// alwaysJSON accepts --json, as every command that reads does.
func alwaysJSON(cmd *cobra.Command) {
	cmd.Flags().Bool("json", true, "print JSON, as this command always does")
}
