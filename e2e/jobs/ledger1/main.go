// Ledger1 is the first version of the ledger job.
package main

import "github.com/weirstream/weir/e2e/ledger"

type account struct {
	Count   int32
	Balance int64
}

func main() {
	ledger.Main(func(a *account, e ledger.Event) ledger.Line {
		a.Count, a.Balance = a.Count+1, a.Balance+e.Amount
		return ledger.Line{Count: int64(a.Count), Balance: a.Balance}
	})
}
