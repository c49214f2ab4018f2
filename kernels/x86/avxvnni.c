/* VNNI on 256-bit vectors, without AVX-512: Alder Lake, Sierra Forest and later. */
#include "kernels/x86/ymm.h"

#include "kernels/tiers.h"

/* 10 sums cover vpdpbusd's latency on two ports; their totals live in memory. */
enum { TILE_ROWS = 5, TILE_VECTORS = 2 };

MR_INLINE vint dot_bytes(vint sum, vbytes unsigned_codes, vint signed_codes) {
    return (vint)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)unsigned_codes, (__m256i)signed_codes);
}

MR_INLINE vint dot_halves(vint sum, vint a, vint b) {
    return (vint)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

#include "kernels/x86/vnni.h"

#include "kernels/vector/many.h"
#include "kernels/vector/tier.h"

DEFINE_TIER(avxvnni);
