#include "engine/rope.h"

#include <math.h>

#include "kernels/elementary.h"

/* The pair, as a fraction, that turns this many times within the original context. */
static double pair_that_turns(const mr_rope_settings *settings, double times) {
    return 0.5 * settings->size * mr_log_e(settings->original_context / (times * 2 * M_PI)) /
           mr_log_e(settings->base);
}

/* YaRN leaves the pairs that turn 32 times or more, slows those that turn once or less, and blends the rest.
 */
static double slowdown_of(const mr_rope_settings *settings, int pair) {
    if (!settings->yarn) return settings->slowdown;
    double low = fmax(floor(pair_that_turns(settings, 32)), 0);
    double high = fmin(ceil(pair_that_turns(settings, 1)), settings->size - 1);
    double slowed = fmin(fmax((pair - low) / fmax(high - low, 0.001), 0), 1);
    return 1 / (1 - slowed + slowed / settings->slowdown);
}

void mr_rope_init(mr_rope *rope, const mr_model_weights *weights, int context_tokens) {
    const mr_arch *arch = &weights->arch;
    const mr_rope_settings *settings = &arch->rope;
    const bool is_long = settings->has_long && context_tokens > settings->original_context;
    const float *divisors = is_long ? weights->long_divisors : weights->rope_divisors;
    rope->n_pairs = settings->size / 2;
    rope->n_sets = arch->traits.window_period ? 2 : 1;
    rope->halves = arch->traits.positions == MR_ROPE_HALVES;
    rope->magnitude = settings->magnitude;
    for (int i = 0; i < rope->n_pairs; i++) {
        double divisor = slowdown_of(settings, i) * (divisors ? divisors[i] : 1);
        rope->frequencies[0][i] = mr_exp(-mr_log_e(settings->base) * i / rope->n_pairs) / divisor;
        if (rope->n_sets > 1)
            rope->frequencies[1][i] = mr_exp(-mr_log_e(settings->local_base) * i / rope->n_pairs);
    }
}

int mr_rope_turns_size(const mr_rope *rope) {
    return rope->n_sets * 2 * rope->n_pairs;
}

void mr_rope_turns(const mr_rope *rope, int position, float *turns) {
    for (int set = 0; set < rope->n_sets; set++, turns += 2 * (size_t)rope->n_pairs) {
        const double magnitude = set == 0 ? rope->magnitude : 1;
        for (int i = 0; i < rope->n_pairs; i++) {
            double sine = 0, cosine = 0;
            mr_sincos(position * rope->frequencies[set][i], &sine, &cosine);
            turns[i] = (float)(cosine * magnitude);
            turns[rope->n_pairs + i] = (float)(sine * magnitude);
        }
    }
}

void mr_rope_apply(const mr_rope *rope, const float *turns, bool has_window, float *head) {
    const size_t n = (size_t)rope->n_pairs, step = rope->halves ? 1 : 2, partner = rope->halves ? n : 1;
    if (has_window && rope->n_sets > 1) turns += 2 * n;
    for (size_t i = 0; i < n; i++, head += step) {
        float x = head[0], y = head[partner];
        head[0] = x * turns[i] - y * turns[n + i];
        head[partner] = x * turns[n + i] + y * turns[i];
    }
}
