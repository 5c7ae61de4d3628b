//go:build operations

package edits

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
)

// Each payment adds a cent, and each edit sets the balance to a new million. An edit that took effect twice would
// make the job write a balance twice, and one that was lost would leave its million out.
func TestAnEditTakesEffectOnceThroughKills(t *testing.T) {
	t.Parallel()
	const payments, million = 50, 1_000_000
	for _, backend := range []string{"heap", "pebble"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			c, dir := cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 2}), t.TempDir()
			in, out, files := filepath.Join(dir, "in"), filepath.Join(dir, "out"), 0
			pay := func() {
				files++
				arrive(t, in, fmt.Sprint(files, ".jsonl"), strings.Repeat(`{"account":"ann","cents":1}`+"\n", payments))
			}
			pay()
			c.Must("submit", cluster.Binary(t, "examples/accounts"), "-p", "2", "--backend", backend, "--checkpoint-interval", "100ms", "--", "--input", in, "--output", out)
			restart := func(d *cluster.Daemon) func() {
				return func() {
					d.Kill()
					d.Start()
				}
			}
			requested := func(uint32) bool { return c.Status("accounts").Operation == "edit" }
			written := func(attempt uint32) bool {
				parts, _ := filepath.Glob(fmt.Sprintf("%s/*/accounts/*/chk-*-%d/edit-*", c.JobManagers[0].DataDir, attempt))
				return len(parts) > 0
			}
			rounds := []struct {
				when func(attempt uint32) bool
				kill func()
			}{{requested, restart(c.TaskManagers[0])}, {requested, restart(c.JobManagers[0])}, {written, restart(c.JobManagers[0])}}
			var balances []int
			for i, round := range rounds {
				attempt := c.AwaitState("accounts", weirpb.JobState_RUNNING).Attempt
				pay()
				edit, ended := c.Begin("state", "set", "accounts", "book/balance", "ann", fmt.Sprint((i+1)*million)), make(chan struct{})
				go func() {
					edit.Result()
					close(ended)
				}()
				for waiting := true; waiting && !round.when(attempt); {
					select {
					case <-ended:
						waiting = false
					case <-time.After(time.Millisecond):
					}
				}
				round.kill()
				if result := edit.Result(); result.Code != 0 {
					t.Fatal(result)
				}
				pay()
				cluster.Eventually(t, "all payments to be booked", func() bool {
					balances = balances[:0]
					for _, line := range cluster.Committed(t, out) {
						var balance struct{ Cents int }
						if err := json.Unmarshal([]byte(line), &balance); err != nil {
							t.Fatal(err)
						}
						balances = append(balances, balance.Cents)
					}
					return len(balances) >= files*payments
				})
			}
			slices.Sort(balances)
			last := 0
			for _, cents := range balances {
				if cents != last+1 && cents != (last/million+1)*million+1 {
					t.Fatalf("the balance %d follows %d", cents, last)
				}
				last = cents
			}
			if len(balances) != files*payments || last/million != len(rounds) {
				t.Errorf("%d payments gave %d balances, up to %d", files*payments, len(balances), last)
			}
		})
	}
}
