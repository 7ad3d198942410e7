package graph

import "loupe/nn/tensor"

// Dictionary is a sparse autoencoder in training, in a device's memory, which a DictionaryStepper changes in place.
type Dictionary struct {
	// Stride is Width with the zeros after each row, and a multiple of 16.
	Features, Width, Stride int
	// These hold the encoder's rows, the decoder's, its bias, the encoder's bias, and any further
	// vectors. Each of those is padded to a multiple of 16. Weights from Positive on are kept from being negative.
	Weights, Grad, Mean, Power tensor.Flat
	Positive                   int
	// Silent counts the steps since each feature fired, and Idle those since it had a gradient.
	Silent, Idle tensor.Flat
}

// DictionaryDevice is a tensor.Device that can train one.
type DictionaryDevice interface {
	// NewDictionaryStepper gives nil if the dictionary is too wide for it.
	NewDictionaryStepper(d Dictionary) DictionaryStepper
}

// DictionaryStepper has the kernels for a Dictionary. Its methods fail through tensor.Failf.
type DictionaryStepper interface {
	// TopK writes the gradient of the mean squared error for a batch, as Project leaves it, and counts Silent. It may decline.
	TopK(b TopKBatch) (_ TopKSums, done bool)
	// Project takes from the gradient of each decoder row the part along that row. It gives the squared norm of the whole gradient.
	Project() float64
	// Add follows one of those. It adds to the gradients of some features, whose rows have the Width, and is then as Project.
	Add(features []int, encoder, decoder, bias tensor.Flat) float64
	// Step comes last. It scales the gradient by clip, takes Adam's step, and brings the decoder's rows back to unit
	// length. It counts Idle, and leaves alone the features for which that has reached rest.
	Step(u Update, clip float32, rest int)
	// Changed says that Weights have been written.
	Changed()
}

// TopKBatch is a batch for a dictionary that keeps the K greatest features of each row.
type TopKBatch struct {
	K int
	// Rows are trained on as (row - Centre) Scale, which goes to X. Errors gets its reconstruction less X. Both have the Stride.
	Rows, Centre, X, Errors tensor.Flat
	Scale                   float32
	// Window is the steps of silence after which a feature is dead.
	Window int
}

// TopKSums are the squared error and the features of all the rows, the squared norm of the gradient, and the number of dead features.
type TopKSums struct{ Error, Entries, Square, Dead float32 }
