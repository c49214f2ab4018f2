/* Limits on the answers that a job may ask for. docs/limits.md has a row for each. */
#pragma once

/* Each distinct beginning of a label costs a row of logits, and each label a place in the result. */
#define MR_MAX_CHOICES 1024
#define MR_MAX_CHOICES_BYTES 65536
/* These two are OpenAI's. Each sample is a sequence of its own in the scheduler. */
#define MR_MAX_SAMPLES 128
#define MR_MAX_TOP_LOGPROBS 20
/* Each is added to every row of the job's logits. */
#define MR_MAX_LOGIT_BIASES 1024
/* The entries that one result's logprobs may come to, alternatives included. Each takes about a kilobyte
 * while the result is encoded, and a Kafka record of the usual size holds fewer. */
#define MR_MAX_LOGPROB_ENTRIES (1 << 16)
