// Package models holds the families of language models. A family is one file,
// which says how to read its config.json, what its weights are called, and how
// its blocks differ from the others'.
package models

import (
	"maps"
	"slices"
	"strings"
)

// Traits are the choices of architecture that a family makes for all its models.
type Traits struct {
	RMSNorm          bool // its norms neither centre nor have a bias
	GainsFromOne     bool // a norm's weight is stored less 1
	PostNorms        bool // attention and the MLP are normalised again before they are added
	ScaledEmbedding  bool // by the root of the width
	LearnedPositions bool // and no rotary ones
	PartialRotation  bool // config.json may rotate only part of a head
	SlidingWindows   bool // in every other layer, unless config.json lists them
	NoBOS            bool // its texts start with none, unless the tokenizer adds one
}

type family struct {
	Traits
	defaults func() settings
	// keys are those of config.json that transformers reads for it. A file may carry another family's too.
	keys  string
	names weightNames
	// inByOut is set if its matrices are stored transposed.
	inByOut bool
	// joined says where the first head's query (0), key (1) or value (2) lies in
	// the output of names.qkv, and how far apart the heads are.
	joined func(c *Config, part int) (offset, stride int)
	// untrained, if set, adds to the config.json of a new model.
	untrained func(c Config, file map[string]any)
}

// weightNames are a family's, as transformers saves them. Without qkv there are
// three products, and without gate the MLP has two.
type weightNames struct {
	embed, positions, final, unembed string
	block                            string // the prefix of those below

	attentionNorm, attentionPostNorm, qkv, out string
	mlpNorm, mlpPostNorm, gate, up, down       string
}

const (
	sharedKeys = "model_type vocab_size num_hidden_layers num_attention_heads hidden_size max_position_embeddings tie_word_embeddings "
	rotaryKeys = sharedKeys + "intermediate_size attention_bias rope_parameters rope_scaling original_max_position_embeddings "
)

// families is keyed by config.json's model_type. Each file adds its own.
var families = map[string]*family{}

func listFamilies() string {
	names := slices.Sorted(maps.Keys(families))
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
