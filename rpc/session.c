#include "rpc/session.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/host.h"
#include "base/log.h"
#include "engine/forward.h"
#include "rpc/speed.h"
#include "rpc/split.h"

typedef struct {
    mr_machine *machine;
    mr_link *link;
    mr_rpc_info info; /* as the worker was told */
    mr_assignment assignment;
    mr_gguf *outline;
    mr_arch arch;
    const mr_digest **digests; /* for each tensor of the outline; NULL where the share has no use for it */
    size_t *tensors;           /* for each digest, its place in the outline */
    mr_rpc_frame *piece;
    uint8_t *wanted;
} session;

mr_rpc_info mr_machine_describe(const mr_machine *machine) {
    const uint64_t memory = MR_MIN(mr_host_free_bytes() + machine->weights_bytes, mr_host_memory_bytes());
    return mr_rpc_info_make(machine->kernels->name, mr_pool_size(machine->pool),
                            MR_MIN(memory, machine->max_memory_bytes));
}

/* ---- Checking an assignment ---- */

static bool read_tensor(void *context, size_t index, uint64_t offset, size_t size, void *out, mr_error *err) {
    const session *work = context;
    return mr_store_read(&work->machine->store, work->digests[index], offset, size, out, err);
}

static uint64_t tensor_bytes(const session *work, size_t digest) {
    return mr_gguf_tensor_at(work->outline, work->tensors[digest])->bytes;
}

static bool match_digests(session *work, const bool *used, mr_error *err) {
    const size_t n_tensors = mr_gguf_tensor_count(work->outline);
    work->digests = mr_alloc(n_tensors, sizeof(const mr_digest *));
    work->tensors = mr_alloc(n_tensors, sizeof(size_t));
    size_t count = 0;
    for (size_t i = 0; i < n_tensors; i++) {
        if (!used[i]) continue;
        if (count < work->assignment.n_digests) work->digests[i] = &work->assignment.digests[count];
        work->tensors[count++] = i;
    }
    return count == work->assignment.n_digests ||
           mr_fail(err, MR_BAD_INPUT, "%zu digests came for %zu tensors", work->assignment.n_digests, count);
}

static bool check_room(const session *work, uint64_t weights_bytes, mr_error *err) {
    const mr_assignment *assignment = &work->assignment;
    const uint64_t needed = weights_bytes + mr_split_other_bytes(&work->arch, assignment->limits,
                                                                 assignment->share, (int)work->info.threads);
    if (needed > work->info.memory_bytes) {
        return mr_fail(err, MR_SYSTEM, "the share needs %.0f MB of memory, but the peer has %.0f MB",
                       (double)needed / 1e6, (double)work->info.memory_bytes / 1e6);
    }
    uint64_t disk_bytes = 0;
    for (size_t i = 0; i < assignment->n_digests; i++) disk_bytes += tensor_bytes(work, i);
    return disk_bytes <= work->machine->store.max_bytes ||
           mr_fail(err, MR_SYSTEM, "the share needs %.0f MB of disk: raise the peer's --disk",
                   (double)disk_bytes / 1e6);
}

static bool examine(session *work, const mr_rpc_frame *frame, mr_error *err) {
    const mr_assignment *assignment = &work->assignment;
    if (!mr_assignment_decode(frame, &work->assignment, err)) return false;
    work->outline = mr_gguf_open_outline(assignment->outline, read_tensor, work, err);
    if (!work->outline || !mr_arch_read(work->outline, &work->arch, err))
        return mr_fail_in(err, "the model's outline");
    const int end = assignment->share.first_layer + assignment->share.n_layers;
    if (end > work->arch.n_layers)
        return mr_fail(err, MR_BAD_INPUT, "the share ends at layer %d of %d", end, work->arch.n_layers);

    bool *used = mr_alloc(mr_gguf_tensor_count(work->outline), sizeof *used);
    uint64_t weights_bytes = 0;
    const bool ok =
        mr_split_check_steps(&work->arch, &assignment->limits, err) &&
        mr_model_weights_survey(work->outline, &work->arch, assignment->share, used, &weights_bytes, err) &&
        match_digests(work, used, err) && check_room(work, weights_bytes, err);
    free(used);
    return ok;
}

/* ---- Loading it ---- */

static void look_in_store(void *context, int task, int thread) {
    (void)thread;
    const session *work = context;
    work->wanted[task] = !mr_store_has(&work->machine->store, &work->assignment.digests[task],
                                       tensor_bytes(work, (size_t)task));
}

static bool next_piece(void *context, uint64_t left, mr_str *piece, mr_error *err) {
    session *work = context;
    free(work->piece);
    work->piece = mr_link_expect(work->link, MR_RPC_PIECE, err);
    if (!work->piece) return false;
    *piece = (mr_str){(const char *)work->piece->body, work->piece->size};
    return piece->size == MR_MIN(left, MR_RPC_PIECE_BYTES) ||
           mr_fail(err, MR_BAD_INPUT, "a piece of %zu bytes came where a tensor had %llu to go", piece->size,
                   (unsigned long long)left);
}

static bool fetch(session *work, uint64_t *fetched_bytes, mr_error *err) {
    const mr_store *store = &work->machine->store;
    const size_t count = work->assignment.n_digests;
    for (size_t i = 0; i < count; i++) *fetched_bytes += work->wanted[i] ? tensor_bytes(work, i) : 0;
    mr_store_make_room(store, *fetched_bytes, work->assignment.digests, count);
    mr_link_send(work->link, mr_rpc_frame_create(MR_RPC_WANT, work->wanted, count));
    for (size_t i = 0; i < count; i++) {
        if (work->wanted[i] && !mr_store_put(store, &work->assignment.digests[i], tensor_bytes(work, i),
                                             next_piece, work, err)) {
            return false;
        }
    }
    return true;
}

static mr_digest name_weights(const mr_assignment *assignment) {
    const uint64_t numbers[] = {(uint64_t)assignment->share.first_layer, (uint64_t)assignment->share.n_layers,
                                assignment->n_digests};
    mr_hasher *hasher = mr_hasher_start();
    mr_hasher_add(hasher, numbers, sizeof numbers);
    mr_hasher_add(hasher, assignment->digests, assignment->n_digests * sizeof(mr_digest));
    mr_hasher_add(hasher, assignment->outline.data, assignment->outline.size);
    return mr_hasher_finish(hasher);
}

static bool load(session *work, mr_error *err) {
    mr_machine *machine = work->machine;
    const mr_share share = work->assignment.share;
    const mr_digest name = name_weights(&work->assignment);
    work->wanted = mr_alloc(work->assignment.n_digests, 1);
    if (!machine->weights || memcmp(&name, &machine->weights_name, sizeof name) != 0) {
        mr_model_weights_destroy(machine->weights);
        machine->weights = NULL;
        machine->weights_bytes = 0;
        mr_pool_run(machine->pool, (int)work->assignment.n_digests, look_in_store, work);
    }
    uint64_t fetched_bytes = 0;
    if (!fetch(work, &fetched_bytes, err)) return false;
    if (!machine->weights)
        machine->weights = mr_model_weights_load_share(work->outline, &work->arch, share, machine->pool, err);
    if (!machine->weights) return false;
    machine->weights_name = name;
    machine->weights_bytes = machine->weights->memory_bytes;
    mr_log(MR_LOG_INFO, "holding layers %d to %d of a %s model, in %.1f MB; received %llu bytes of them",
           share.first_layer, share.first_layer + share.n_layers - 1, work->arch.name,
           (double)machine->weights->memory_bytes / 1e6, (unsigned long long)fetched_bytes);
    return true;
}

/* ---- Steps ---- */

static bool compute_step(const session *work, mr_stage *stage, mr_span *spans, mr_error *err) {
    mr_rpc_frame *frame =
        mr_link_await_room(work->link, err) ? mr_link_expect(work->link, MR_RPC_STEP, err) : NULL;
    if (!frame) return false;
    const int64_t start_ns = mr_clock_ns();
    mr_step step;
    const float *rows =
        mr_rpc_step_decode(frame, &work->assignment.limits, work->arch.width, spans, &step, err);
    if (rows) rows = stage->run(stage, &step, rows, err);
    if (rows)
        mr_link_send(work->link,
                     mr_rpc_rows_encode(rows, step.n_rows, work->arch.width, mr_clock_ns() - start_ns));
    free(frame);
    return rows != NULL;
}

static void compute_steps(const session *work, mr_error *err) {
    const mr_machine *machine = work->machine;
    const mr_stage_limits *limits = &work->assignment.limits;
    mr_stage *stage = mr_forward_create(machine->weights, machine->kernels, machine->pool, *limits, err);
    if (!stage) return;
    mr_span *spans = mr_alloc((size_t)limits->max_rows, sizeof *spans);
    mr_link_allow(work->link, mr_rpc_step_bytes(limits, work->arch.width));
    mr_link_send(work->link, mr_rpc_frame_create(MR_RPC_READY, &machine->weights->hash, sizeof(uint64_t)));
    while (compute_step(work, stage, spans, err)) continue;
    free(spans);
    stage->destroy(stage);
}

void mr_session_serve(mr_machine *machine, mr_link *link, mr_error *err) {
    session work = {machine, link, .info = mr_machine_describe(machine)};
    work.info.speed = mr_speed_measure(machine->kernels, machine->pool, machine->store.folder);
    mr_link_allow(link, MR_RPC_ASSIGN_BYTES);
    mr_link_send(link, mr_rpc_frame_create(MR_RPC_INFO, &work.info, sizeof work.info));
    mr_rpc_frame *frame = mr_link_expect(link, MR_RPC_ASSIGN, err);
    if (frame && examine(&work, frame, err) && load(&work, err)) compute_steps(&work, err);
    mr_gguf_close(work.outline);
    free(work.digests);
    free(work.tensors);
    free(work.wanted);
    free(work.piece);
    free(frame);
}
