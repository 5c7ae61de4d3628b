// Branches runs the job of package branches.
package main

import "github.com/weirstream/weir/e2e/branches"

func main() { branches.Main() }
