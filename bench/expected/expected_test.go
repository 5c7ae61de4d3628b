package expected

import "testing"

func TestAnswersAreThoseThatFlinkGives(t *testing.T) {
	for _, c := range []struct {
		workload                string
		records, keys, checksum uint64
	}{
		{"count", 20_000_000, 1_000_000, 0xcfca6ed90c40ebc3},
		{"sliding", 3_000_000, 100_000, 0x7c1e7f3c1addde42},
		{"visits", 10_000_000, 200_000, 0x0cc93289a4081983},
	} {
		if got := Of(c.workload, c.records, c.keys); got.Checksum != c.checksum {
			t.Errorf("%s has %v, want %016x", c.workload, got, c.checksum)
		}
	}
}

func TestTotalsWrapAround(t *testing.T) {
	a := Answer{1, 3}
	if err := a.Add([]byte(`{"outputs": 2, "checksum": "ffffffffffffffff"}`)); err != nil || a != (Answer{3, 2}) {
		t.Errorf("got %v, %v", a, err)
	}
	if a.Add([]byte(`{"outputs": 2}`)) == nil {
		t.Error("totals with no checksum were accepted")
	}
}
