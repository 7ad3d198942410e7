// Attention for heads of up to 256 features.
#include "attention.h"

ATTENTION(256)
