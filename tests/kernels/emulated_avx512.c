#include "tests/kernels/emulated.h"

#define mr_kernels_avx512 emulated_avx512
#include "kernels/x86/avx512.c" // NOLINT(bugprone-suspicious-include): the same source, on other intrinsics
