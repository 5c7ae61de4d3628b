package leftovers

import (
	"encoding/base64"

	"github.com/minio/minio-go/v7"
)

// Upload is an S3 multipart upload that is not complete. A pending object names its upload in its metadata.
type Upload struct{ Key, ID string }

// The number is the version of the format.
const (
	keyField = "Weir-1-Key"
	idField  = "Weir-1-Upload"
)

// Metadata returns the metadata of the upload's pending object.
func (u Upload) Metadata() map[string]string {
	return map[string]string{keyField: base64.StdEncoding.EncodeToString([]byte(u.Key)), idField: u.ID}
}

// UploadOf returns the upload that a pending object names. It is zero if there is none, as for those of the first release.
func UploadOf(pending minio.ObjectInfo) Upload {
	key, err := base64.StdEncoding.DecodeString(pending.Metadata.Get("X-Amz-Meta-" + keyField))
	if err != nil {
		return Upload{}
	}
	return Upload{Key: string(key), ID: pending.Metadata.Get("X-Amz-Meta-" + idField)}
}
