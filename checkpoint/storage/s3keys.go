package storage

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// errNoKeys means that a request was not sent, because there were no keys to sign it with.
var errNoKeys = errors.New("could not get the keys for S3")

// s3Keys finds keys in the environment, in the user's AWS files or in the
// machine's role. It stays with the first of those that has any, so a refresh
// that fails is an error, and never a change to another identity or to none.
//
// [credentials.Credentials] calls it under a lock.
type s3Keys struct {
	// role is nil if the machine's role must not be asked for.
	role   credentials.Provider
	chosen credentials.Provider
}

func (k *s3Keys) Retrieve() (credentials.Value, error) { return k.RetrieveWithCredContext(nil) }

func (k *s3Keys) IsExpired() bool { return k.chosen == nil || k.chosen.IsExpired() }

func (k *s3Keys) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	if k.chosen == nil {
		return k.choose(cc)
	}
	keys, err := k.chosen.RetrieveWithCredContext(cc)
	if err != nil {
		return keys, fmt.Errorf("%w again: %w", errNoKeys, err)
	}
	if keys.AccessKeyID == "" {
		return keys, fmt.Errorf("%w again: they have been removed", errNoKeys)
	}
	return keys, nil
}

// choose returns no keys, for anonymous requests, only if there is no place to get any from.
func (k *s3Keys) choose(cc *credentials.CredContext) (credentials.Value, error) {
	for _, provider := range []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}} {
		keys, err := provider.RetrieveWithCredContext(cc)
		if keys.AccessKeyID != "" {
			k.chosen = provider
			return keys, nil
		}
		// A user need not have a default profile. But one that is named, or that runs a program, must work.
		if _, programFailed := errors.AsType[*exec.ExitError](err); programFailed || err != nil && os.Getenv("AWS_PROFILE") != "" {
			return keys, fmt.Errorf("%w from the AWS profile: %w", errNoKeys, err)
		}
	}
	if k.role == nil {
		return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
	}
	keys, err := k.role.RetrieveWithCredContext(cc)
	if err != nil {
		return keys, fmt.Errorf("%w from the machine's role (set AWS_ACCESS_KEY_ID, or AWS_EC2_METADATA_DISABLED=true for a public bucket): %w", errNoKeys, err)
	}
	k.chosen = k.role
	return keys, nil
}

// machineRole has its own HTTP client, since the services that give out roles do not answer as S3 does.
func machineRole() credentials.Provider {
	return &credentials.IAM{Client: &http.Client{Transport: s3Transport}}
}
