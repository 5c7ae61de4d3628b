package file

import "time"

type spelling struct{ zone *time.Location }
