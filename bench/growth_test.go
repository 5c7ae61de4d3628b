//go:build operations

package main

import "testing"

func TestAGrowthCaseChecksBothOfItsRuns(t *testing.T) {
	small := growthCase{records: 10_000, keys: 100, parallelism: 2, payload: 100}
	if figures := small.costs(t); figures[recoveryTime] <= 0 {
		t.Errorf("the figures %v have no time for the recovery", figures)
	}
}
