//go:build chaos

package netns

import (
	"net"
	"os"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	Isolate()
	os.Exit(m.Run())
}

func TestACutLosesOnlyWhatGoesToItsAddress(t *testing.T) {
	network := New(t)
	host, near, far := network.Host("a"), network.Address(), network.Address()
	inbox, err := net.ListenPacket("udp4", ":7000")
	if err != nil {
		t.Fatal(err)
	}
	defer inbox.Close()
	send := func(text, to string) {
		if output, err := host.Command(t.Context(), "bash", "-c", "printf "+text+" >/dev/udp/"+to+"/7000").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	expect := func(want string) {
		t.Helper()
		got := make([]byte, 64)
		_ = inbox.SetDeadline(time.Now().Add(time.Minute))
		if n, _, err := inbox.ReadFrom(got); string(got[:n]) != want {
			t.Fatalf("got %q, %v, want %q", got[:n], err, want)
		}
	}
	send("before", far)
	expect("before")
	host.Cut(far)
	send("lost", far)
	send("beside", near)
	expect("beside")
	host.Mend(far)
	send("after", far)
	expect("after")
}
