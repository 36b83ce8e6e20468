package ledger

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	// anyModel is the key of the price for models that no other key names.
	anyModel     = "default"
	joulesPerKWh = 3.6e6
)

// Tariff is what time and energy cost.
type Tariff struct {
	// Prices are for an hour, by model names as people type them.
	Prices   map[string]float64 `json:"prices,omitempty"`
	Currency string             `json:"currency"`
	// Electricity and Carbon are for a kWh at the GPU. 0 is none.
	Electricity float64 `json:"electricity,omitempty"`
	Carbon      float64 `json:"carbon,omitempty"`
}

func (t Tariff) equal(o Tariff) bool {
	return maps.Equal(t.Prices, o.Prices) && t.Currency == o.Currency && t.Electricity == o.Electricity && t.Carbon == o.Carbon
}

var (
	word       = regexp.MustCompile(`[\pL\pN]+`)
	spacedSize = regexp.MustCompile(`(\d)[^\pL\pN]*gi?b\b`)
)

// Words reduces a model's name to what tells it from others.
func Words(name string) []string {
	words := word.FindAllString(spacedSize.ReplaceAllString(strings.ToLower(name), "${1}gb"), -1)
	return slices.DeleteFunc(words, func(w string) bool { return w == "nvidia" || w == "tesla" || w == "geforce" })
}

// Price finds the key that says the most about a model, and nothing that is not in its name.
// Only whole words count, so that A10 is not an A100, nor L40 an L40S.
func (t Tariff) Price(model string) (float64, error) {
	// A key may run words together, as in RTX4090.
	words, runs := Words(model), map[string]int{}
	for i := range words {
		for j := i + 1; j <= len(words); j++ {
			runs[strings.Join(words[i:j], "")] = j - i
		}
	}
	var best []string
	most := 0
	for _, key := range slices.Sorted(maps.Keys(t.Prices)) {
		said, keyWords := 0, Words(key)
		for _, w := range keyWords {
			said += runs[w]
		}
		switch {
		case slices.ContainsFunc(keyWords, func(w string) bool { return runs[w] == 0 }) && !slices.Equal(keyWords, []string{anyModel}):
		case best == nil || said > most:
			best, most = []string{key}, said
		case said == most && t.Prices[key] != t.Prices[best[0]]:
			best = append(best, key)
		}
	}
	switch len(best) {
	case 0:
		return 0, fmt.Errorf("prices has no key for the model %q; add that name, or some of its words", model)
	case 1:
		return t.Prices[best[0]], nil
	default:
		return 0, fmt.Errorf("the keys %q of prices fit the model %q equally well; add its whole name", best, model)
	}
}
