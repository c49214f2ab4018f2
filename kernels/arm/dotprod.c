/* NEON with SDOT: Neoverse N1 (Graviton2) and later. */
#include "kernels/arm/sdot.h"
#include "kernels/tiers.h"

enum { TILE_ROWS = 4, TILE_VECTORS = 2 };

#include "kernels/vector/tier.h"

DEFINE_TIER(dotprod);
