package bindings

import (
	"errors"
	"math"
	"reflect"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/probes"
)

var anEditValue, anyEditValue = mapped(anOperand, withoutNaN), mapped(anyOperand, withoutNaN)

func withoutNaN(_ *Runtime, t *tensor.Tensor) (any, error) {
	if math.IsNaN(t.Total(tensor.Max)) {
		return nil, errors.New("it holds NaN, which would spread to every output")
	}
	return t, nil
}

// whereOptions select part of a site. An empty list selects nothing.
var whereOptions = append(slices.Clip(axisOptions),
	param{"at", oneOrMore[int](aPosition), nil, "one position for each text"},
	param{"span", either("{ from, to }, or a list of them", mapped(aRange, func(_ *Runtime, span [2]int) (any, error) { return [][2]int{span}, nil }), oneOrMore[[2]int](aRange)), nil, "the positions from up to to, or such a span for each text; a value may be as long as the span"},
	param{"axes", mapOf[[]int]("a table of axis = indices", anyNumberOf[int](anIndex)), nil, "indices along any other axes of your own network"})

var axisOptions = append(
	each([]string{"channel", "y", "x", "feature", "head"}, func(axis string) param {
		return param{axis, anyNumberOf[int](anIndex), nil, "indices from 0; by default all"}
	}),
	each(tensor.TextAxes, func(axis string) param {
		return param{axis, anyNumberOf[int](aCoordinate), nil, "tokens from 0, or if negative from each text's end; by default all"}
	})...)

func (c *call) where() nn.Where {
	chosen := nn.Where{}
	for _, axis := range get[[]named[[]int]](c, "axes") {
		chosen[axis.name] = axis.value
	}
	for _, axis := range names(axisOptions) {
		if c.given(axis) {
			chosen[axis] = get[[]int](c, axis)
		}
	}
	if c.given("at") && c.given("span") {
		c.fail("give at or span, not both")
	}
	for _, at := range get[[]int](c, "at") {
		chosen[nn.Spans] = append(chosen[nn.Spans], at, at+1)
	}
	for _, span := range get[[][2]int](c, "span") {
		chosen[nn.Spans] = append(chosen[nn.Spans], span[0], span[1])
	}
	return chosen
}

func editFunctions() []function {
	const cached = "local site = \"embedder.block2.res1.resadd_out\"\nlocal _, cache = policy:run(mazes, { cache = site })\n"
	hooked := func(edit string) string {
		return aSmallRun + `local out = policy:run(mazes, { hooks = { ["*block2.res1.resadd_out"] = ` + edit + " } })"
	}
	fromCache := func(edit string) string {
		return aSmallRun + cached + "local out = policy:run(mazes, { hooks = { [site] = " + edit + " } })"
	}
	withValue := func(name, doc, example string, build func(*tensor.Tensor, nn.Where) *nn.Edit) function {
		return function{
			name: name,
			args: []param{{"value", anyEditValue, required,
				"a tensor has some of the site's axes, at the site's sizes, and repeats along the rest and along a batch of 1"}},
			options: whereOptions, doc: doc, returns: "an edit", example: hooked(name + example),
			run: func(c *call) any { return build(get[*tensor.Tensor](c, "value"), c.where()) },
		}
	}
	reference := []param{{"reference", anEditValue, required, "the site's activations on a batch of examples"}}
	limit := between(-math.MaxFloat32, math.MaxFloat32)
	return []function{
		{
			name: "nn.zero", options: whereOptions, doc: "Makes a hook that sets activations to 0.", returns: "an edit",
			example: hooked("nn.zero{ channel = { 5, 7 } }"),
			run:     func(c *call) any { return nn.Zero(c.where()) },
		},
		{
			name: "nn.mean", args: reference, options: whereOptions, returns: "an edit",
			doc:     "Makes a hook that sets activations to their mean over a batch, and in texts over positions too. The first position, whose activations are huge, is averaged apart from the rest.",
			example: fromCache("nn.mean(cache[site], { channel = 7 })"),
			run:     func(c *call) any { return c.result(nn.Mean(get[*tensor.Tensor](c, "reference"), c.where())) },
		},
		{
			name: "nn.resample", args: reference, returns: "an edit",
			options: append([]param{
				{"n", aCount, nil, "how many to draw: by default as many as the reference has; 1 suits any batch, and a view"},
				{"seed", aSeed, 0, "for the draw"}}, whereOptions...),
			doc:     "Makes a hook that gives each example the activations of another, drawn from a batch. None gets its own, so that may be the batch being run.",
			example: fromCache("nn.resample(cache[site], { channel = 7, seed = 1 })"),
			run: func(c *call) any {
				return c.result(nn.Resample(get[*tensor.Tensor](c, "reference"), c.int("n"), c.seed(), c.where()))
			},
		},
		withValue("nn.patch", "Makes a hook that sets activations to a number, or to those of a tensor.", "(5.5, { channel = 7, y = 3, x = 12 })", nn.Patch),
		withValue("nn.add", "Makes a hook that adds to activations.", "(-1, { channel = 7 })", nn.Add),
		withValue("nn.scale", "Makes a hook that multiplies activations.", "(0.5)", nn.Scale),
		{
			name: "nn.clamp", returns: "an edit",
			options: append([]param{{"min", limit, nil, "the lowest value let through"}, {"max", limit, nil, "the highest"}}, whereOptions...),
			doc:     "Makes a hook that keeps activations within bounds. To hold them at one value, use nn.patch.",
			example: hooked("nn.clamp{ max = 0.5, channel = 7 }"),
			run:     clamp,
		},
		{
			name: "nn.project", options: whereOptions, returns: "an edit",
			args: []param{{"directions", either("a tensor or an eraser", anEditValue, anEraser), required,
				"a tensor with the axis channel or feature, and any others for several directions; or an eraser"}},
			doc:     "Makes a hook that removes from each channel or feature vector its part along some directions.",
			example: hooked("nn.project(nn.noise(nn.zeros{ channel = 32 }))"),
			run:     project,
		},
	}
}

func clamp(c *call) any {
	bounds := []float64{math.Inf(-1), math.Inf(1)}
	for i, name := range []string{"min", "max"} {
		if c.given(name) {
			bounds[i] = c.number(name)
		}
	}
	if !c.given("min") && !c.given("max") || !slices.IsSorted(bounds) {
		c.fail("give min, max, or both with min no greater than max")
	}
	return nn.Clamp(float32(bounds[0]), float32(bounds[1]), c.where())
}

func project(c *call) any {
	if eraser, ok := get[any](c, "directions").(*probes.Eraser); ok {
		return nn.Project(eraser.Projection, c.where())
	}
	directions := get[*tensor.Tensor](c, "directions")
	if directions.Size("channel")+directions.Size("feature") == 0 {
		c.fail("directions must have the axis channel or feature, but have the shape %s", directions.Describe())
	}
	span, err := nn.Span(nn.Vectors(directions))
	c.check(err)
	return nn.Project(span, c.where())
}

func editClass() class {
	return class{name: "edit", goType: reflect.TypeFor[*nn.Edit](),
		doc:  "A hook given as data, which runs inside the engine. nn.zero, nn.mean, nn.resample, nn.patch, nn.add, nn.scale, nn.clamp and nn.project make them.",
		text: func(any) string { return "edit" }}
}
