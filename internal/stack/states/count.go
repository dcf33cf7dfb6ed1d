package states

import (
	"fmt"
	"path"
	"time"
)

// A Count is how many items a unit had handled at some time. The segment function
// stores it in the work bucket as the name of an empty object. The names sort by
// time, so one listing gives the command line all that is new, for any number of units.
type Count struct {
	At    time.Time
	Unit  int
	Items int64
}

const countName = "%d-%d-%d"

// CountsPrefix is where the counts of a round are.
func CountsPrefix(round string) string { return round + "counts/" }

// Key is the count's key in the work bucket.
func (c Count) Key(round string) string {
	return CountsPrefix(round) + fmt.Sprintf(countName, c.At.Unix(), c.Unit, c.Items)
}

// ParseCount is the inverse of [Count.Key].
func ParseCount(key string) (c Count, err error) {
	var seconds int64
	_, err = fmt.Sscanf(path.Base(key), countName, &seconds, &c.Unit, &c.Items)
	c.At = time.Unix(seconds, 0)
	return c, err
}
