#include "tests/kernels/emulated.h"

#define mr_kernels_avxvnni emulated_avxvnni
#include "kernels/x86/avxvnni.c" // NOLINT(bugprone-suspicious-include): the same source, on other intrinsics
