package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// weightKeys are where training scripts keep a model's weights, in order of preference.
var weightKeys = []string{"model_state_dict", "state_dict", "ae", "model", "module"}

// mostParts bounds the entries that are searched for dictionaries of weights.
const mostParts = 256

const saveAdvice = "save the weights with torch.save(model.state_dict(), path)"

// weightsKey finds the first of weightKeys under which a dictionary has another, or an object.
func weightsKey(items map[string]any) (key string, found bool) {
	for _, key := range weightKeys {
		_, nested := entries(items[key])
		if _, object := items[key].(*opaque); nested || object {
			return key, true
		}
	}
	return "", false
}

// stateDict finds the weights in what torch.save was given: under one of weightKeys, at the
// top level, or else in the dictionaries there. If those are several, each one's key starts its names.
func stateDict(root any, depth int) (map[string]*view, error) {
	if o, ok := root.(*opaque); ok {
		return nil, o.refusal()
	}
	items, ok := entries(root)
	if !ok || depth > maxDepth {
		return nil, errors.New("it does not hold a dictionary of tensors; " + saveAdvice)
	}
	views, err := viewsAmong(items)
	if key, found := weightsKey(items); found && (!hasArray(views) || hasTensors(items[key])) {
		return stateDict(items[key], depth+1)
	} else if err != nil || hasArray(views) {
		return views, err
	}
	names := slices.Sorted(maps.Keys(items))
	if len(names) > mostParts {
		return nil, fmt.Errorf("it has over %d entries, and none is a tensor; %s", mostParts, saveAdvice)
	}
	parts := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !hasTensors(items[name]) })
	switch {
	case len(parts) == 1:
		return stateDict(items[parts[0]], depth+1)
	case len(parts) > 1:
		return joinParts(items, parts)
	case len(views) == 0:
		return nil, fmt.Errorf("it has no dictionary of tensors, only the keys %.40q; %s", names[:min(len(names), 8)], saveAdvice)
	}
	return views, nil
}

func viewsAmong(items map[string]any) (map[string]*view, error) {
	views := map[string]*view{}
	for _, name := range slices.Sorted(maps.Keys(items)) {
		switch v := items[name].(type) {
		case *view:
			views[name] = v
		case *opaque:
			if v.isTensor() {
				return nil, fmt.Errorf("tensor %.80q: %w", name, v.refusal())
			}
		}
	}
	return views, nil
}

// hasArray is false of scalars alone, such as a loss that was saved beside the weights.
func hasArray(views map[string]*view) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(views)), func(v *view) bool { return len(v.shape) > 0 })
}

// hasTensors reports whether a value is a dictionary of weights. An optimiser's state lies deeper.
func hasTensors(value any) bool {
	items, _ := entries(value)
	views, err := viewsAmong(items)
	return err != nil || hasArray(views)
}

func joinParts(items map[string]any, parts []string) (map[string]*view, error) {
	joined := map[string]*view{}
	for _, part := range parts {
		inner, _ := entries(items[part])
		views, err := viewsAmong(inner)
		if err != nil {
			return nil, err
		} else if len(joined) > maxValues {
			return nil, errTooManyValues
		}
		for name, v := range views {
			joined[part+"."+name] = v
		}
	}
	return joined, nil
}

// Unwrap takes from the tensors' names what wrappers of a model add, such as DataParallel's
// "module.", if one of the wanted names then appears.
func (f *File) Unwrap(wanted ...string) { f.Tensors = unwrapped(f.Tensors, wanted) }

// Unwrap is as for a File.
func (s *Source) Unwrap(wanted ...string) {
	s.Shapes, s.fill = unwrapped(s.Shapes, wanted), unwrapped(s.fill, wanted)
	s.types = unwrapped(s.types, wanted)
}

// innerWrappers removes what torch.compile, FSDP and activation checkpointing add, to a model or to any part of it.
var innerWrappers = strings.NewReplacer("_orig_mod.", "", "_fsdp_wrapped_module.", "", "_checkpoint_wrapped_module.", "")

func unwrapped[T any](named map[string]T, wanted []string) map[string]T {
	bare := make(map[string]T, len(named))
	for name, value := range named {
		bare[innerWrappers.Replace(name)] = value
	}
	for depth := 0; len(bare) == len(named) && depth < maxDepth; depth++ {
		if slices.ContainsFunc(wanted, func(name string) bool { _, has := bare[name]; return has }) {
			return bare
		}
		bare = withoutSharedPrefix(bare)
	}
	return named
}

// withoutSharedPrefix cuts each name after its first dot. It is nil unless all start alike.
func withoutSharedPrefix[T any](named map[string]T) map[string]T {
	shorter, prefixes := make(map[string]T, len(named)), map[string]bool{}
	for name, value := range named {
		prefix, rest, dotted := strings.Cut(name, ".")
		prefixes[prefix], shorter[rest] = true, value
		if !dotted || len(prefixes) > 1 {
			return nil
		}
	}
	return shorter
}
