//go:build !release

package nodebin

import "embed"

// carried is empty in all but a release.
var carried embed.FS
