// Attention for heads of up to 128 features.
#include "attention.h"

ATTENTION(128)
