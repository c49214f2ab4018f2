#include "engine/rope.h"

#include "kernels/elementary.h"

void mr_rope_init(mr_rope *rope, const mr_model_weights *weights) {
    const mr_arch *arch = &weights->arch;
    rope->n_pairs = arch->rope_size / 2;
    rope->halves = arch->rope_halves;
    for (int i = 0; i < rope->n_pairs; i++) {
        double divisor = arch->rope_slowdown * (weights->rope_divisors ? weights->rope_divisors[i] : 1);
        rope->frequencies[i] = mr_exp(-mr_log_e(arch->rope_base) * i / rope->n_pairs) / divisor;
    }
}

void mr_rope_turns(const mr_rope *rope, int position, float *turns) {
    for (int i = 0; i < rope->n_pairs; i++) {
        double sine = 0, cosine = 0;
        mr_sincos(position * rope->frequencies[i], &sine, &cosine);
        turns[i] = (float)cosine;
        turns[rope->n_pairs + i] = (float)sine;
    }
}

void mr_rope_apply(const mr_rope *rope, const float *turns, float *head) {
    const size_t n = (size_t)rope->n_pairs, step = rope->halves ? 1 : 2, partner = rope->halves ? n : 1;
    for (size_t i = 0; i < n; i++, head += step) {
        float x = head[0], y = head[partner];
        head[0] = x * turns[i] - y * turns[n + i];
        head[partner] = x * turns[n + i] + y * turns[i];
    }
}
