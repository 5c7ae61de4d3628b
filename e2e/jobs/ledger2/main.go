// Ledger2 is a later version of the ledger job, or with a flag one that has gone wrong.
package main

import (
	"flag"
	"os"
	"slices"

	"github.com/weirstream/weir/e2e/ledger"
)

// account has a field added, two reordered and one widened.
type account struct {
	Since   int64
	Balance int64
	Count   int64
}

// retyped cannot be made from an account.
type retyped struct {
	Count   int32
	Balance string
}

// unstorable has no codec.
type unstorable struct{ Updates chan int64 }

func main() {
	flag.Bool("retyped", false, "change the type of a stored field")
	flag.Bool("unstorable", false, "keep a channel in state")
	buggy := flag.Bool("buggy", false, "corrupt some accounts, and then panic")
	// The type of the state must be chosen before the flags are parsed.
	switch {
	case slices.Contains(os.Args, "--retyped"):
		ledger.Main(func(*retyped, ledger.Event) ledger.Line { return ledger.Line{} })
	case slices.Contains(os.Args, "--unstorable"):
		ledger.Main(func(*unstorable, ledger.Event) ledger.Line { return ledger.Line{} })
	}
	ledger.Main(func(a *account, e ledger.Event) ledger.Line {
		a.Since, a.Count, a.Balance = a.Since+1, a.Count+1, a.Balance+e.Amount
		if *buggy {
			a.Balance = -1
			if a.Since == 2 {
				panic("the new version is buggy")
			}
		}
		return ledger.Line{Count: a.Count, Balance: a.Balance, Since: a.Since}
	})
}
