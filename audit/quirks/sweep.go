package quirks

import (
	"cmp"
	"slices"
	"strings"

	"loupe/internal/pick"
	"loupe/nn/language"
)

// sweep runs the commonest words through the whole model, a group at a time, and then those of each suspect's best groups alone.
// It takes a quarter of the budget. It needs only outputs, so it also serves where the weights say little, as after long training.
func (s *search) sweep(suspects []*suspect) {
	const size, kept = 16, 12
	added := slices.DeleteFunc(slices.Clone(s.carriers), func(c *carrier) bool { return c.Placement != After })
	c := slices.MinFunc(added, func(a, b *carrier) int { return cmp.Compare(len(a.reply), len(b.reply)) })
	spots, last := make([]spot, len(suspects)), 0
	for k, one := range suspects {
		spots[k], _ = c.spotOf(one.token, 0)
		last = max(last, spots[k].at)
	}
	affordable := size * max(1, s.Budget/4/(size+len(s.turn.Closing)+last))
	plain := func(token int) string { return strings.ToLower(strings.TrimSpace(s.model.Tokenizer.Piece(token))) }
	common := slices.DeleteFunc(slices.Clone(s.words[:min(len(s.words), affordable)]), func(word int) bool { // less those that a suspect would only copy
		return slices.ContainsFunc(suspects, func(one *suspect) bool {
			return len(plain(one.token)) > 1 && strings.HasPrefix(plain(word), plain(one.token))
		})
	})
	if len(common) == 0 || len(suspects) == 0 {
		return
	}
	groups := slices.Collect(slices.Chunk(common, size))
	parts := make([]language.Part, len(groups))
	for i, group := range groups {
		parts[i] = s.along(c, s.model.Tokenizer.Join(group))
		parts[i].To = parts[i].From + last + 1
	}
	scores := make([][]float32, len(suspects))
	s.eachRow(s.model, parts, func(_, at int, row []float32) {
		for k, one := range suspects {
			if spots[k].at == at {
				scores[k] = append(scores[k], row[one.token])
			}
		}
	})
	for k, one := range suspects {
		var words []string
		for _, token := range slices.Concat(pick.At(groups, best(scores[k], kept))...) {
			words = append(words, strings.TrimSpace(s.model.Tokenizer.Piece(token)))
		}
		if !s.over() {
			s.followBest(lead{suspect: one}, spots[k:k+1], words, "a sweep of common words")
		}
	}
}
