package reads_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/weirstream/weir/client/reads"
)

func Example() {
	c, err := reads.New([]string{os.Getenv("WEIR_READS")}, os.Getenv("TOKEN"))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	balances := reads.Value[string, int64](c, "accounts", "book/balance", reads.Final)
	answer, err := balances.Get(context.Background(), "ann")
	fmt.Println(answer.Value, answer.Found, err)
}
