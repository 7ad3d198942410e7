package language

import (
	"fmt"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

// watcher keeps the activations of texts as they are generated: by text and site, a piece for each step.
type watcher []map[string][]*nn.Tensor

// hooks watch some sites, of those texts that have not ended.
func (w watcher) hooks(sites []string, out []Generation) (hooks []nn.Hook) {
	for _, site := range sites {
		hooks = append(hooks, nn.Hook{Site: site, Func: func(site string, x *nn.Tensor) (*nn.Tensor, error) {
			if x.Size("position") == 0 {
				return nil, fmt.Errorf("%s has a value for each pair of tokens: run the finished text to see it", site)
			}
			for text := range out {
				if w[text] == nil {
					w[text] = map[string][]*nn.Tensor{}
				}
				if out[text].Ended == "" {
					w[text][site] = append(w[text][site], tensor.Must(x.Select("batch", text)).Clone())
				}
			}
			return nil, nil
		}})
	}
	return slices.Clip(hooks)
}

// finish joins each text's pieces.
func (w watcher) finish(out []Generation) (err error) {
	for text, pieces := range w {
		for site := range pieces {
			if out[text].Cache == nil {
				out[text].Cache = map[string]*nn.Tensor{}
			}
			if out[text].Cache[site], err = tensor.Concat("position", pieces[site]); err != nil {
				return err
			}
		}
	}
	return nil
}
