//go:build operations

package access

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/e2e/ledger"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/stateread"
	"github.com/weirstream/weir/jobmanager/dashboard"
)

// These name the holders of credentials files. Over HTTP, each stands for the link that it gets from `weir ui`.
const (
	viewers   = "view operate deploy cluster"
	operators = "operate deploy cluster"
	deployers = "deploy cluster"
	daemons   = "daemon cluster"
)

// permissions lists every gRPC call and HTTP route, and all who may use it. A gRPC call has an empty request unless one is given.
var permissions = []struct {
	call, allowed string
	request       proto.Message
}{
	{"JobManager/GetCluster", viewers, nil},
	{"JobManager/ListJobs", viewers, nil},
	{"JobManager/GetJob", viewers, nil},
	{"JobManager/WatchJob", viewers, nil},
	{"JobManager/GetHistory", viewers, nil},
	{"JobManager/Logs", viewers, nil},
	{"JobManager/ListSavepoints", viewers, nil},
	{"JobManager/GetDashboard", viewers, nil},
	{"JobManager/Savepoint", operators, nil},
	{"JobManager/Savepoint", deployers, &weirpb.SavepointRequest{To: &weirpb.Location{}}},
	{"JobManager/Rescale", operators, nil},
	{"JobManager/Cancel", operators, nil},
	{"JobManager/Resume", operators, nil},
	{"JobManager/Rollback", operators, nil},
	{"JobManager/Profile", operators, nil},
	{"JobManager/ReadState", operators, nil},
	{"JobManager/IssueReadToken", operators, nil},
	{"JobManager/OpenTransfer", deployers, nil},
	{"JobManager/CloseTransfer", deployers, nil},
	{"JobManager/Submit", deployers, nil},
	{"JobManager/Upgrade", deployers, nil},
	{"JobManager/EditState", deployers, nil},
	{"JobManager/Delete", deployers, nil},
	{"JobManager/Control", daemons, nil},
	{"Access/GetRoster", viewers, nil},
	{"Access/ListChanges", viewers, nil},
	{"Access/Admit", "cluster", nil},
	{"Access/Revoke", "cluster", nil},
	{"Connection/Renew", "", nil}, // Only the proof of a key admits to it.
	{"Storage/List", operators + " daemon", nil},
	{"Storage/Get", operators + " daemon", &weirpb.StorageGetRequest{Name: "job/file"}},
	{"Storage/Get", deployers + " daemon", &weirpb.StorageGetRequest{Name: ".weir/c/binaries/file"}},
	{"Storage/Put", deployers + " daemon", &weirpb.StoragePutRequest{Name: ".weir/c/transfers/t/file"}},
	{"Storage/Put", daemons, &weirpb.StoragePutRequest{Name: "job/file"}},
	{"Storage/Delete", deployers + " daemon", &weirpb.StorageDeleteRequest{Name: ".weir/c/transfers/t/file"}},
	{"Storage/Delete", daemons, &weirpb.StorageDeleteRequest{Name: "job/file"}},
	{"Exchange/Send", daemons, nil},
	{"WorkerState/ReadKeys", "cluster", nil},

	{"GET /api/me", viewers + " read-only-link", nil},
	{"GET /api/overview", viewers + " read-only-link", nil},
	{"GET /api/jobs/{job}", viewers + " read-only-link", nil},
	{"GET /api/jobs/{job}/history", viewers + " read-only-link", nil},
	{"GET /api/jobs/{job}/savepoints", viewers + " read-only-link", nil},
	{"GET /api/jobs/{job}/logs", viewers + " read-only-link", nil},
	{"GET /api/jobs/{job}/state", viewers + " read-only-link", nil},
	{"POST /api/jobs/{job}/lookup", operators, nil},
	{"POST /api/jobs/{job}/savepoint", operators, nil},
	{"POST /api/jobs/{job}/stop", operators, nil},
	{"POST /api/jobs/{job}/rescale", operators, nil},
	{"POST /api/jobs/{job}/cancel", operators, nil},
	{"POST /api/jobs/{job}/resume", operators, nil},
	{"POST /api/jobs/{job}/rollback-preview", operators, nil},
	{"POST /api/jobs/{job}/rollback", operators, nil},
	{"GET /metrics", "metrics-token", nil},
	{"GET " + stateread.Path, "read-token", nil},
	{"POST " + stateread.Path, "read-token", nil},
}

func TestEveryCallIsInTheTable(t *testing.T) {
	calls := dashboard.Patterns()
	protoregistry.GlobalFiles.RangeFilesByPackage("weir.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				calls = append(calls, fmt.Sprintf("%s/%s", service.Name(), service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	for _, p := range permissions {
		calls = slices.DeleteFunc(calls, func(call string) bool { return call == p.call })
	}
	if len(calls) > 0 {
		t.Errorf("permissions does not say who may use %q", calls)
	}
}

func TestEachRoleIsRefusedEverythingAboveIt(t *testing.T) {
	t.Parallel()
	certificate, browser := newCertificate(t)
	web, reads, worker := cluster.FreeAddress(t), cluster.FreeAddress(t), cluster.FreeAddress(t)
	s := site{cluster.Start(t, cluster.Options{JobManagerFlags: []string{"--http", web, "--http-cert", certificate, "--http-key", certificate, "--reads", reads}}), t}
	files := map[string]string{"cluster": s.Credentials}
	for _, role := range []string{"view", "operate", "deploy", "daemon"} {
		files[role] = s.issue(role+"-holder", role)
	}
	_, port, _ := net.SplitHostPort(worker)
	s.NewTaskManager("--credentials", files["daemon"], "--ports", port+"-"+port).Start()
	s.AwaitTaskManagers(1)
	books := ledger.New(t)
	s.Must(as(files["deploy"], books.Args("submit", cluster.Binary(t, "e2e/jobs/ledger1"), "--checkpoint-interval", "100ms")...)...)

	dashboardURL, readOnly := s.link(files["deploy"], "--read-only")
	tokens := map[string]string{
		"nobody": "", "read-only-link": readOnly,
		"metrics-token": s.Must(as(files["view"], "ui", "--metrics-token")...), "read-token": s.Must(as(files["operate"], "state", "token")...),
	}
	for holder := range strings.FieldsSeq(viewers) {
		_, tokens[holder] = s.link(files[holder])
	}
	// Every client knows the servers' keys, so that a refusal can only be the server's.
	keys, roster := map[string]*credentials.Credentials{}, &weirpb.Roster{Grants: must(s.Client.Grants(t.Context()))}
	for holder, file := range files {
		keys[holder] = must(credentials.Read(file))
		keys[holder].SetRoster(roster)
	}
	reader := &http.Client{Transport: &http.Transport{TLSClientConfig: must(credentials.ReadClientTLS(tokens["read-token"]))}}

	for _, p := range permissions {
		expect := func(holder string, refused bool, answer any) {
			if refused == slices.Contains(strings.Fields(p.allowed), holder) {
				t.Errorf("%s(%v) is for %q, and %s got: %v", p.call, p.request, p.allowed, holder, answer)
			}
		}
		if method, path, isHTTP := strings.Cut(p.call, " "); isHTTP {
			client, base := browser, dashboardURL
			if path == stateread.Path {
				client, base = reader, "https://"+reads
			}
			for holder, token := range tokens {
				code, body := s.request(client, method, base+strings.Replace(path, "{job}", "absent", 1), token)
				expect(holder, code == http.StatusUnauthorized || code == http.StatusForbidden, body)
			}
			continue
		}
		for holder, key := range keys {
			address, refusals := s.JobManagers[0].Address, []codes.Code{codes.PermissionDenied, codes.Unauthenticated}
			request := cmp.Or[proto.Message](p.request, &emptypb.Empty{})
			if strings.HasPrefix(p.call, "Exchange/") || strings.HasPrefix(p.call, "WorkerState/") {
				address, request = worker, nil
				refusals = append(refusals, codes.Unavailable) // A worker knows no people, and ends their handshakes.
			}
			err := invoke(t.Context(), key, address, p.call, request)
			expect(holder, slices.Contains(refusals, status.Code(err)), err)
		}
	}

	// Only a JobManager may speak for somebody else.
	onBehalf := metadata.AppendToOutgoingContext(t.Context(), "weir-on-behalf-of", "")
	if err := invoke(onBehalf, keys["view"], s.JobManagers[0].Address, "JobManager/Cancel", &emptypb.Empty{}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a viewer who names somebody else got: %v", err)
	}
	s.Run(as(files["view"], "cancel", "ledger")...).Refused(t, 1, "needs the role operate", "view-holder has the role view")
	s.Run(as(files["deploy"], "credentials", "issue", "friend", "--role", "view")...).Refused(t, 1, "needs the role cluster")
	s.Run(as(files["deploy"], "taskmanager", "start", "--data", t.TempDir())...).Refused(t, 1, "needs the role daemon")
	s.Run(as(files["daemon"], "jobmanager", "start", "--data", t.TempDir())...).Refused(t, 1, "needs the role cluster")
	s.Must("ready", "--tls", web)

	// A command may make several calls, and must need no more than its role.
	for _, line := range []string{
		"operate savepoint ledger", "operate state ls ledger", "operate rescale ledger 1", "operate profile ledger --kind heap",
		"deploy savepoint ledger --to savepoints", "operate stop ledger", "operate resume ledger",
		"view jobs", "view status ledger", "view why ledger", "view logs ledger", "view checkpoints ledger", "view savepoints ledger",
		"view audit ledger", "view jobmanager status", "view credentials list",
	} {
		words := strings.Fields(line)
		s.Must(as(files[words[0]], words[1:]...)...)
	}

	books.End()
	if job := s.AwaitFinished("ledger"); job.FailuresTotal > 0 {
		t.Errorf("the job was disturbed: %v", job.Failures)
	}
	books.Check()
}

// invoke makes a call of any kind with one request or none, and returns the error of its first answer.
func invoke(ctx context.Context, holder *credentials.Credentials, address, call string, request proto.Message) error {
	conn := must(holder.DialWorker(address))
	defer conn.Close()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/weir.v1."+call)
	if err != nil {
		return err
	}
	// The errors of sending come again with the answer.
	if request != nil {
		_ = stream.SendMsg(request)
	}
	_ = stream.CloseSend()
	return stream.RecvMsg(&emptypb.Empty{})
}

// newCertificate returns a file with a certificate for 127.0.0.1 and its key, and a client that trusts it.
func newCertificate(t *testing.T) (file string, client *http.Client) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	pair, roots := server.TLS.Certificates[0], x509.NewCertPool()
	roots.AddCert(server.Certificate())
	file = filepath.Join(t.TempDir(), "dashboard.pem")
	err := os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return file, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}
