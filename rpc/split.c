#include "rpc/split.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/footprint.h"
#include "engine/kv.h"

/* What a row costs is counted in multiply-adds with a layer's weights, for work between chat and stories. */
#define OUTPUT_SHARE 0.6    /* of rows, which pass through the head */
#define HEAD_COST 1.5       /* of one of its multiply-adds, since files keep it in more bits */
#define ATTENDED_TOKENS 400 /* by a row */
#define ATTENTION_COST 2.5  /* of one of its multiply-adds, which are in floats */
#define ALIKE 1.2           /* machines of one kind whose speeds are this close differ only by noise */
#define USABLE_MEMORY 0.95  /* of what is free */

enum {
    JOB_TOKENS = 1024,  /* of KV, for each parallel job */
    FRAMES_IN_HAND = 4, /* at each stage: arriving, waiting, computed and leaving */
};

bool mr_split_survey(mr_split_model *model, const mr_gguf *gguf, mr_error *err) {
    const mr_arch *arch = model->arch;
    bool ok = mr_model_weights_survey(gguf, arch, (mr_share){arch->n_layers, 0, true, true}, NULL,
                                      &model->ends_bytes, err);
    for (int i = 0; ok && i < arch->n_layers; i++) {
        ok = mr_model_weights_survey(gguf, arch, (mr_share){.first_layer = i, .n_layers = 1}, NULL,
                                     &model->layer_bytes[i], err);
    }
    return ok;
}

bool mr_split_check_steps(const mr_arch *arch, const mr_stage_limits *limits, mr_error *err) {
    return mr_rpc_step_bytes(limits, arch->width) <= MR_MAX_FRAME_BYTES ||
           mr_fail(err, MR_BAD_USAGE,
                   "one step could take more than %d MiB: lower --batch-size, --parallel or --ctx-size",
                   MR_MAX_FRAME_BYTES >> 20);
}

static uint64_t page_bytes(const mr_arch *arch, mr_stage_limits limits, mr_share share) {
    return MR_PAGE_TOKENS * mr_kv_token_bytes(arch, share.n_layers, limits.kv_types);
}

uint64_t mr_split_other_bytes(const mr_arch *arch, mr_stage_limits limits, mr_share share, int threads) {
    return mr_footprint_working_bytes(arch, limits, threads, share.has_output) +
           FRAMES_IN_HAND * mr_rpc_step_bytes(&limits, arch->width) +
           (uint64_t)limits.n_pages * page_bytes(arch, limits, share);
}

typedef struct {
    const mr_split_model *model;
    mr_stage_limits limits;
    mr_split_host *hosts;
    int n_hosts;
    uint64_t bytes_before[MR_MAX_LAYERS + 1]; /* each layer */
    double speeds[MR_MAX_STAGES];
    double head_layers; /* what the head costs */
} planner;

static uint64_t usable_bytes(const mr_split_host *host) {
    return (uint64_t)(USABLE_MEMORY * (double)host->info.memory_bytes);
}

/* Says whether it fits. */
static bool give(const planner *plan, int index, int first_layer, int end) {
    mr_split_host *host = &plan->hosts[index];
    const bool is_worker = index == plan->n_hosts - 1;
    host->share = (mr_share){first_layer, end - first_layer, is_worker, is_worker};
    host->weights_bytes = host->needed_bytes = 0;
    if (first_layer == end && !is_worker) return true;
    host->weights_bytes =
        plan->bytes_before[end] - plan->bytes_before[first_layer] + (is_worker ? plan->model->ends_bytes : 0);
    host->needed_bytes = host->weights_bytes + mr_split_other_bytes(plan->model->arch, plan->limits,
                                                                    host->share, (int)host->info.threads);
    return host->needed_bytes <= usable_bytes(host);
}

static double head_layers(const mr_arch *arch) {
    const double width = arch->width, heads = (double)arch->n_heads * arch->head_size;
    const double layer = 2 * width * (heads + (double)arch->n_kv_heads * arch->head_size) +
                         (arch->traits.ungated ? 2 : 3) * width * arch->ffn_width +
                         2 * heads * ATTENDED_TOKENS * ATTENTION_COST;
    return arch->pooling ? 0 : OUTPUT_SHARE * HEAD_COST * width * arch->vocab_size / layer;
}

static double steady_speed(const planner *plan, int index) {
    const mr_rpc_info *own = &plan->hosts[index].info;
    const double speed = MR_MAX((double)own->speed, 1);
    for (int i = 0; i < index; i++) {
        const mr_rpc_info *other = &plan->hosts[i].info;
        if (other->threads == own->threads && strcmp(other->kernels, own->kernels) == 0 &&
            speed < plan->speeds[i] * ALIKE && plan->speeds[i] < speed * ALIKE) {
            return plan->speeds[i];
        }
    }
    return speed;
}

/* The best way for some first hosts to hold some first layers. */
typedef struct {
    double slowest, unevenness; /* the longest of their times, and the sum of their squares */
    int last_start;             /* the first layer of the last of them */
} way;

static way best_way(const planner *plan, int index, int end, const way *before) {
    way best = {.slowest = INFINITY};
    for (int start = end; start >= 0 && give(plan, index, start, end); start--) {
        const double time =
            (end - start + (index == plan->n_hosts - 1 ? plan->head_layers : 0)) / plan->speeds[index];
        const way next = {fmax(before[start].slowest, time), before[start].unevenness + time * time, start};
        if (next.slowest < best.slowest ||
            (next.slowest == best.slowest && next.unevenness < best.unevenness))
            best = next;
    }
    return best;
}

static bool split_by_speed(const planner *plan) {
    const size_t row = (size_t)plan->model->arch->n_layers + 1;
    way *ways = mr_alloc(((size_t)plan->n_hosts + 1) * row, sizeof *ways); /* [hosts][layers] */
    for (size_t end = 1; end < row; end++) ways[end].slowest = INFINITY;
    for (size_t i = 0; i < (size_t)plan->n_hosts; i++) {
        for (size_t end = 0; end < row; end++)
            ways[(i + 1) * row + end] = best_way(plan, (int)i, (int)end, ways + i * row);
    }
    int end = (int)row - 1;
    const bool fits = isfinite(ways[(size_t)plan->n_hosts * row + (size_t)end].slowest);
    for (int i = plan->n_hosts - 1; fits && i >= 0; end = plan->hosts[i--].share.first_layer)
        give(plan, i, ways[(size_t)(i + 1) * row + (size_t)end].last_start, end);
    free(ways);
    return fits;
}

static bool split_by_portions(const planner *plan, double total, mr_error *err) {
    double sum = 0;
    for (int i = 0, start = 0; i < plan->n_hosts; i++) {
        const mr_split_host *host = &plan->hosts[i];
        sum += host->portion;
        const int end = (int)lround(sum / total * plan->model->arch->n_layers);
        if (!give(plan, i, start, end)) {
            return mr_fail(
                err, MR_SYSTEM,
                "the model does not fit: --tensor-split gives %s %d layers, which need %.2f GB, but "
                "it can give %.2f GB",
                host->name, end - start, (double)host->needed_bytes / 1e9, (double)usable_bytes(host) / 1e9);
        }
        start = end;
    }
    return true;
}

static bool refuse(const planner *plan, mr_error *err) {
    const mr_arch *arch = plan->model->arch;
    const mr_share all = {0, arch->n_layers, true, true};
    mr_buf offers = {0};
    for (int i = 0; i < plan->n_hosts; i++) {
        mr_buf_printf(&offers, "%s%s %.2f GB", i ? ", " : "", plan->hosts[i].name,
                      (double)usable_bytes(&plan->hosts[i]) / 1e9);
    }
    mr_error_set(
        err, MR_SYSTEM,
        "the model does not fit: add a peer, or lower --ctx-size or --kv-tokens. It takes %.2f GB of "
        "weights, of which %.2f GB stay on the worker, %.2f GB of KV for %d tokens, and room to compute. "
        "The machines can give: %s",
        (double)(plan->bytes_before[arch->n_layers] + plan->model->ends_bytes) / 1e9,
        (double)plan->model->ends_bytes / 1e9,
        (double)plan->limits.n_pages * (double)page_bytes(arch, plan->limits, all) / 1e9,
        plan->limits.n_pages * MR_PAGE_TOKENS, offers.data);
    mr_buf_free(&offers);
    return false;
}

/* As on one machine: what the jobs can use, up to half of the memory that is left. */
static int grow_pool(const planner *plan) {
    const mr_stage_limits *limits = &plan->limits;
    uint64_t pages =
        (uint64_t)limits->max_outputs * MR_CEIL_DIV((uint64_t)limits->context_tokens, MR_PAGE_TOKENS);
    pages = MR_MIN(pages, MR_MAX_KV_TOKENS / MR_PAGE_TOKENS);
    for (const mr_split_host *host = plan->hosts; host < plan->hosts + plan->n_hosts; host++) {
        const uint64_t each = page_bytes(plan->model->arch, *limits, host->share);
        if (!host->needed_bytes || !each) continue;
        const uint64_t room = (usable_bytes(host) - host->needed_bytes) / each + (uint64_t)limits->n_pages;
        pages = MR_MIN(pages, room / 2);
    }
    return MR_MAX((int)pages, limits->n_pages);
}

/* What layers are moved to make room for: no more than half of the memory that the weights leave. */
static int wanted_pages(const planner *plan) {
    const mr_arch *arch = plan->model->arch;
    const mr_stage_limits *limits = &plan->limits;
    double spare = -(double)(plan->bytes_before[arch->n_layers] + plan->model->ends_bytes);
    for (int i = 0; i < plan->n_hosts; i++) spare += (double)usable_bytes(&plan->hosts[i]);
    const int job_pages = MR_CEIL_DIV(MR_MIN(limits->context_tokens, JOB_TOKENS), MR_PAGE_TOKENS);
    return (int)fmin(limits->max_outputs * job_pages,
                     fmax(spare, 0) / 2 /
                         (double)page_bytes(arch, *limits, (mr_share){.n_layers = arch->n_layers}));
}

/* A pool that is short makes batches small, so it shrinks only while the layers cannot be placed. */
static bool place(planner *plan, mr_error *err) {
    const mr_split_model *model = plan->model;
    const int context = model->limits.context_tokens;
    const int least = MR_CEIL_DIV(model->kv_tokens ? model->kv_tokens : context, MR_PAGE_TOKENS);
    int pages = model->kv_tokens ? 0 : wanted_pages(plan);
    double total = 0;
    for (int i = 0; i < plan->n_hosts; i++) total += plan->hosts[i].portion;
    for (;; pages = pages * 3 / 4) {
        plan->limits.n_pages = MR_MAX(pages, least);
        if (total > 0 ? split_by_portions(plan, total, err) : split_by_speed(plan)) return true;
        if (pages <= least) return total > 0 ? false : refuse(plan, err);
    }
}

int mr_split_plan(const mr_split_model *model, mr_split_host *hosts, int n_hosts, mr_error *err) {
    planner plan = {model, model->limits, hosts, n_hosts, .head_layers = head_layers(model->arch)};
    for (int i = 0; i < model->arch->n_layers; i++)
        plan.bytes_before[i + 1] = plan.bytes_before[i] + model->layer_bytes[i];
    for (int i = 0; i < n_hosts; i++) plan.speeds[i] = steady_speed(&plan, i);
    if (!place(&plan, err)) return 0;
    if (!model->kv_tokens) plan.limits.n_pages = grow_pool(&plan);
    for (int i = 0; i < n_hosts; i++)
        give(&plan, i, hosts[i].share.first_layer, hosts[i].share.first_layer + hosts[i].share.n_layers);
    return plan.limits.n_pages;
}

bool mr_split_parse_portions(const char *text, int n_peers, double portions[MR_MAX_STAGES], mr_error *err) {
    int count = 0;
    double total = 0;
    const char *at = text;
    for (bool more = true; more && count <= n_peers; count++) {
        char *end = NULL;
        total += portions[count] = strtod(at, &end);
        if (end == at || !(portions[count] >= 0)) break;
        at = end + strspn(end, " ");
        more = (*at == ',' || *at == '/') && at[1];
        at += more;
    }
    if (!*at && count >= n_peers && total > 0 && isfinite(total)) return true;
    return mr_fail(err, MR_BAD_USAGE,
                   "--tensor-split takes %d numbers with commas between, one for each peer and the last for "
                   "the worker, not \"%s\"",
                   n_peers + 1, text);
}
