package selection

import (
	"errors"
	"math"
	"math/big"
	"regexp"
)

// A sample is the partitions whose hashes are below a limit. So every run takes the same
// ones, a larger sample contains a smaller, and in key order they are the first files.

var percentage = regexp.MustCompile(`^\s*(\d{1,3}|\d{0,3}\.\d{1,6})\s*%\s*$`)

// parseSample returns the least hash that a sample leaves out, or zero if it leaves out none.
func parseSample(text string) (limit uint64, _ error) {
	if text == "" {
		return 0, nil
	}
	percent := new(big.Rat)
	if match := percentage.FindStringSubmatch(text); match != nil {
		percent.SetString(match[1])
	}
	switch share := percent.Quo(percent, big.NewRat(100, 1)); {
	case share.Sign() == 0 || share.Cmp(big.NewRat(1, 1)) > 0:
		return 0, errors.New("give a percentage above 0% and up to 100%, such as 5% or 0.25%")
	case share.IsInt():
		return 0, nil
	default:
		scaled := new(big.Int).Lsh(share.Num(), 64)
		return scaled.Quo(scaled, share.Denom()).Uint64(), nil
	}
}

// LastHash returns the greatest hash that a selected partition may have.
func (s Selection) LastHash() uint64 {
	if s.sampleLimit == 0 {
		return math.MaxUint64
	}
	return s.sampleLimit - 1
}

// IsHashRange reports whether the selection holds every key up to LastHash.
func (s Selection) IsHashRange() bool {
	return s.keys == nil && s.partitions == nil && s.sortPrefix == nil && s.hashed == nil
}
