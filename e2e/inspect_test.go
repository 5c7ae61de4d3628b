package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
)

// keptShop copies a small savepoint with every kind of state into a folder.
func keptShop(t *testing.T, dir string) {
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(cluster.Root(t), "snapshot/testdata/kept/v1/shop"))); err != nil {
		t.Fatal(err)
	}
}

func TestStateCommandsNeedNoCluster(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	c := cluster.New(t, cluster.Options{Env: []string{"TMPDIR=" + scratch}})
	keptShop(t, filepath.Join(c.Dir, "shop"))
	kept := filepath.Join(cluster.Root(t), "snapshot/testdata/kept/v1")
	for command, want := range map[string]string{
		"ls shop":                              "users/stock map 2 38 B - 1970-01-01T00:01:10Z string -> int64 -> float64",
		"ls ./shop/ --json":                    `"state": "users/log", "kind": "list"`,
		"get shop users/cart bob":              `{"state":"users/cart","key":"bob","value":{"Owner":"Bob","Cents":900}}`,
		"dump shop orders --json":              `{"state":"orders/splits","key":"a.txt","index":0,"value":512,`,
		"top shop --by value.Cents -n 1":       `STATE KEY ENTRIES SIZE VALUE users/cart "bob" 1 9 B 900`,
		"top shop users/log --json":            `[ { "state": "users/log", "key": "ann", "entries": 2,`,
		"verify shop file://KEPT/heap/chk-7-1": "shop: sound, with 13 entries file://",
		"diff shop KEPT/pebble users/rules":    `{"change":"removed","state":"users/rules","key":7,"before":true}`,
	} {
		args := strings.Fields("state " + command)
		for i := range args {
			args[i] = strings.Replace(args[i], "KEPT", kept, 1)
		}
		if got := c.Must(args...); !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			t.Errorf("%s: want %s in\n%s", command, want, got)
		}
	}
	if got := c.Must("state", "diff", kept+"/heap", kept+"/pebble"); got != "" {
		t.Errorf("the same state differs between the backends:\n%s", got)
	}

	c.Run("state", "get", "shop", "users", "").Refused(t, 1, "holds nothing")
	c.Run("state", "get", "shop", "users/rules", "seven").Refused(t, 1, "must be int64")
	c.Run("state", "dump", "shop", "user").Refused(t, 1, "users/cart")
	c.Run("state", "ls", "./nowhere").Refused(t, 1, "no such folder")
	c.Run("state", "get", "shop", "users").Refused(t, 2, "missing KEY")
	c.Run("state", "top", "shop", "--by", "weight").Refused(t, 2, "weight")

	// As in `weir state dump shop | head -0`.
	dump := exec.CommandContext(t.Context(), cluster.Binary(t, "cmd/weir"), "state", "dump", kept+"/pebble")
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	read.Close()
	defer write.Close()
	dump.Stdout, dump.Env = write, []string{"TMPDIR=" + scratch}
	if err := dump.Run(); err != nil {
		t.Errorf("a dump into a closed pipe: %v", err)
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("temporary files are left: %v, %v", left, err)
	}
}

func TestStateCommandsNameTheDamagedFile(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Options{})
	for i, name := range []string{"completed", "manifest", "part-1", "part-0-entries-1"} {
		dir := filepath.Join(c.Dir, fmt.Sprint("damaged", i))
		keptShop(t, dir)
		for _, spoil := range []func(string) error{func(path string) error { return os.Truncate(path, 20) }, os.Remove} {
			if err := spoil(filepath.Join(dir, name)); err != nil {
				t.Fatal(err)
			}
			for _, command := range []string{"verify", "dump"} {
				result := c.Run("state", command, dir)
				result.Refused(t, 1, dir, "snapshot file "+name+":")
				if result.Stdout != "" {
					t.Errorf("part of a damaged snapshot was printed: %s", result)
				}
			}
		}
	}
}

type dumpedAccount struct{ Count, Balance int64 }

// dumpLedger returns the accounts in a snapshot, and what the events before its source's positions add up to, step by step.
func dumpLedger(t *testing.T, c *cluster.Cluster, snapshot string) (accounts map[string]dumpedAccount, histories map[string][]dumpedAccount) {
	accounts, histories = map[string]dumpedAccount{}, map[string][]dumpedAccount{}
	for line := range strings.Lines(c.Must("state", "dump", snapshot)) {
		var entry struct {
			State, Key string
			Index      int64
			Value      json.RawMessage
		}
		var account dumpedAccount
		var position int64
		err := json.Unmarshal([]byte(line), &entry)
		switch entry.State {
		case "book/account":
			err = json.Unmarshal(entry.Value, &account)
			accounts[entry.Key] = account
		case "ids/splits":
			err = json.Unmarshal(entry.Value, &position)
		}
		if err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		for id := entry.Index; id < position; id += ledger.Splits {
			e := ledger.EventOf(id)
			var last dumpedAccount
			if history := histories[e.Account]; len(history) > 0 {
				last = history[len(history)-1]
			}
			histories[e.Account] = append(histories[e.Account], dumpedAccount{last.Count + 1, last.Balance + e.Amount})
		}
	}
	return accounts, histories
}

func TestStateOfARunningJobAndOfItsSavepoint(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2})
	c.Must(ledger.New(t).Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--name", "ledger", "-p", "2", "--backend", "pebble", "--checkpoint-interval", "300ms")...)
	c.AwaitCheckpoints("ledger", 2)
	c.Run("state", "ls", "nobody").Refused(t, 1, "nobody")

	// A checkpoint may have overtaken some records, so an account may be a few events behind.
	cluster.Eventually(t, "accounts in the last checkpoint", func() bool {
		accounts, histories := dumpLedger(t, c, "ledger")
		for name, account := range accounts {
			if !slices.Contains(histories[name], account) {
				t.Fatalf("%s holds %v, and its history is %v", name, account, histories[name])
			}
		}
		return len(accounts) > 0
	})

	savepoint := c.Must("stop", "ledger", "--to", "savepoints")
	accounts, histories := dumpLedger(t, c, savepoint)
	if !maps.EqualFunc(accounts, histories, func(a dumpedAccount, history []dumpedAccount) bool { return a == history[len(history)-1] }) {
		t.Errorf("the savepoint's %d accounts are not what its positions add up to", len(accounts))
	}
	if got := c.Must("state", "diff", "ledger", savepoint); got != "" {
		t.Errorf("the savepoint differs from the stopped job's last checkpoint:\n%s", got)
	}
}
