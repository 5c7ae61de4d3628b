// Package operations runs the commands of docs/operation/operations.md, straight from the page. It needs the build tag "operations".
//
// Each "## " section gets a cluster of its own, on which the section "The job" is run first. A new section needs no code here.
// Its fenced blocks mean:
//
//	```sh          commands that must succeed. Variables last until the section ends.
//	```sh fails    commands of which one must fail.
//	```sh repeat   commands that change nothing, and are repeated until they succeed and print what follows.
//	```text        lines that the commands before it must print, in any order. "…" stands for any text, and runs of spaces are equal.
//
// Other blocks are passed over. "$WEIR/examples/NAME" is replaced by that example's binary.
package operations
