#include "engine/sampler.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "engine/stage.h"
#include "kernels/elementary.h"

/* Below this, sampling is greedy in all but name, and dividing by the temperature could overflow. */
#define MIN_TEMPERATURE 1e-6F
/* The most likely token's weight. A token that would weigh under 1 is never drawn. */
#define FULL_WEIGHT 0x1p31F

enum { SEARCH_BLOCK = 1024, DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

typedef struct {
    uint32_t weight;
    int32_t token;
} candidate;

struct mr_sampler {
    const mr_kernels *kernels;
    int size; /* padded */
    float *scores;
    uint32_t *counts;      /* all zero between calls */
    candidate *candidates; /* in order of id */
    int n_candidates;
};

mr_sampler *mr_sampler_create(const mr_kernels *kernels, int vocab_size) {
    size_t size = mr_logits_stride(vocab_size);
    mr_sampler *sampler = mr_alloc(1, sizeof *sampler);
    *sampler =
        (mr_sampler){kernels, (int)size, mr_alloc(size, sizeof(float)), mr_alloc(size, sizeof(uint32_t)),
                     .candidates = mr_alloc(size, sizeof(candidate))};
    return sampler;
}

void mr_sampler_destroy(mr_sampler *sampler) {
    if (!sampler) return;
    free(sampler->scores);
    free(sampler->counts);
    free(sampler->candidates);
    free(sampler);
}

/* MR_NO_TOKEN unless the largest is finite. */
static int32_t find_largest(const mr_sampler *sampler, const float *logits) {
    float largest = -INFINITY;
    int32_t token = 0;
    for (int at = 0; at < sampler->size; at += SEARCH_BLOCK) {
        float value = sampler->kernels->max(logits + at, MR_MIN(SEARCH_BLOCK, sampler->size - at));
        if (value <= largest) continue;
        largest = value;
        token = at;
    }
    if (!isfinite(largest)) return MR_NO_TOKEN;
    while (logits[token] != largest) token++;
    return token;
}

static bool has_penalties(const mr_sampling *settings) {
    return settings->repetition_penalty != 1 || settings->presence_penalty != 0 ||
           settings->frequency_penalty != 0;
}

/* A count is 1 for being seen, and 1 more for each time generated. */
static void penalize(mr_sampler *sampler, const mr_draw *draw) {
    const mr_sampling *settings = &draw->settings;
    for (int i = 0; i < draw->n_tokens; i++) {
        uint32_t *count = &sampler->counts[draw->tokens[i]];
        *count = MR_MAX(*count, 1) + (i >= draw->n_prompt);
    }
    for (int i = 0; i < draw->n_tokens; i++) {
        uint32_t *count = &sampler->counts[draw->tokens[i]];
        float *score = &sampler->scores[draw->tokens[i]];
        if (*count == 0) continue;
        *score = *score > 0 ? *score / settings->repetition_penalty : *score * settings->repetition_penalty;
        if (*count > 1)
            *score -= settings->presence_penalty + settings->frequency_penalty * (float)(*count - 1);
        *count = 0;
    }
}

static const float *adjust(mr_sampler *sampler, const float *logits, const mr_draw *draw) {
    if (!draw->n_biases && !draw->cursor && !has_penalties(&draw->settings)) return logits;
    memcpy(sampler->scores, logits, (size_t)sampler->size * sizeof *logits);
    for (size_t i = 0; i < draw->n_biases; i++)
        sampler->scores[draw->biases[i].token] += draw->biases[i].bias;
    if (has_penalties(&draw->settings)) penalize(sampler, draw);
    if (draw->cursor) (void)mr_grammar_cursor_mask(draw->cursor, sampler->scores);
    return sampler->scores;
}

static void list_candidates(mr_sampler *sampler) {
    int count = 0;
    for (int32_t token = 0; token < sampler->size; token++) {
        sampler->candidates[count] = (candidate){(uint32_t)(sampler->scores[token] * FULL_WEIGHT), token};
        count += sampler->candidates[count].weight > 0;
    }
    sampler->n_candidates = count;
}

static void drop_below(mr_sampler *sampler, uint32_t weight) {
    int kept = 0;
    for (int i = 0; i < sampler->n_candidates; i++) {
        sampler->candidates[kept] = sampler->candidates[i];
        kept += sampler->candidates[i].weight >= weight;
    }
    sampler->n_candidates = kept;
}

static uint64_t total_weight(const mr_sampler *sampler) {
    uint64_t total = 0;
    for (int i = 0; i < sampler->n_candidates; i++) total += sampler->candidates[i].weight;
    return total;
}

typedef enum { BY_COUNT, BY_WEIGHT } measure;

/* Keeps the fewest of the heaviest candidates that reach `wanted`, which all of them together do. It finds
 * the weight of the last to be kept a digit at a time. */
static void keep_heaviest(mr_sampler *sampler, measure by, uint64_t wanted) {
    uint64_t cut = 0;
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        uint64_t amounts[DIGITS] = {0};
        for (int i = 0; i < sampler->n_candidates; i++) {
            uint64_t weight = sampler->candidates[i].weight, digit = (weight - cut) >> shift;
            if (digit < DIGITS) amounts[digit] += by == BY_COUNT ? 1 : weight;
        }
        uint64_t digit = DIGITS - 1;
        for (; digit > 0 && amounts[digit] < wanted; digit--) wanted -= amounts[digit];
        cut += digit << shift;
        drop_below(sampler, (uint32_t)cut);
    }
    int kept = 0;
    for (int i = 0; i < sampler->n_candidates; i++) {
        candidate next = sampler->candidates[i];
        if (next.weight == cut && wanted == 0) continue;
        if (next.weight == cut) wanted -= MR_MIN(wanted, by == BY_COUNT ? 1 : cut);
        sampler->candidates[kept++] = next;
    }
    sampler->n_candidates = kept;
}

static int32_t draw_token(mr_sampler *sampler, const float *logits, float largest, const mr_draw *draw) {
    const mr_sampling *settings = &draw->settings;
    sampler->kernels->exp_sum(sampler->scores, logits, sampler->size, largest, 1 / settings->temperature);
    list_candidates(sampler);
    if (settings->top_k > 0 && settings->top_k < sampler->n_candidates)
        keep_heaviest(sampler, BY_COUNT, (uint64_t)settings->top_k);
    if (settings->top_p < 1) {
        uint64_t share = (uint64_t)ceil((double)settings->top_p * (double)total_weight(sampler));
        keep_heaviest(sampler, BY_WEIGHT, MR_MAX(share, 1));
    }
    if (settings->min_p > 0) drop_below(sampler, (uint32_t)(settings->min_p * FULL_WEIGHT));

    uint64_t random = mr_hash_mix(draw->seed, (uint64_t)(draw->n_tokens - draw->n_prompt));
    uint64_t left = (uint64_t)((unsigned __int128)random * total_weight(sampler) >> 64);
    const candidate *chosen = sampler->candidates;
    for (; left >= chosen->weight; chosen++) left -= chosen->weight;
    return chosen->token;
}

bool mr_sampling_is_greedy(const mr_sampling *settings) {
    return settings->temperature < MIN_TEMPERATURE;
}

int32_t mr_sampler_pick(mr_sampler *sampler, const float *logits, const mr_draw *draw) {
    const float *adjusted = adjust(sampler, logits, draw);
    int32_t token = find_largest(sampler, adjusted);
    if (token == MR_NO_TOKEN || mr_sampling_is_greedy(&draw->settings)) return token;
    return draw_token(sampler, adjusted, adjusted[token], draw);
}

/* ---- Log probabilities ---- */

bool mr_sampler_softmax(mr_sampler *sampler, const float *logits, mr_softmax *softmax) {
    float largest = sampler->kernels->max(logits, sampler->size);
    *softmax = (mr_softmax){logits, sampler->size, .largest = largest};
    if (!isfinite(largest)) return false;
    softmax->log_sum =
        mr_log_e(sampler->kernels->exp_sum(sampler->scores, logits, sampler->size, largest, 1));
    return true;
}

float mr_softmax_logprob(const mr_softmax *softmax, int32_t token) {
    return (float)fmax(softmax->logits[token] - softmax->largest - softmax->log_sum, -FLT_MAX);
}

int mr_softmax_top(const mr_softmax *softmax, int count, int32_t *tokens) {
    const float *logits = softmax->logits;
    int n_found = 0;
    float least = -INFINITY; /* that a token must beat */
    for (int32_t token = 0; count > 0 && token < softmax->size; token++) {
        if (!(logits[token] > least)) continue;
        int at = n_found < count ? n_found++ : count - 1;
        for (; at > 0 && logits[tokens[at - 1]] < logits[token]; at--) tokens[at] = tokens[at - 1];
        tokens[at] = token;
        if (n_found == count) least = logits[tokens[count - 1]];
    }
    return n_found;
}

float mr_sampler_logprob(mr_sampler *sampler, const float *logits, int32_t token) {
    mr_softmax softmax;
    (void)mr_sampler_softmax(sampler, logits, &softmax);
    return mr_softmax_logprob(&softmax, token);
}
