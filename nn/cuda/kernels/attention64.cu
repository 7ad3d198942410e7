// Attention for heads of up to 64 features.
#include "attention.h"

ATTENTION(64)
