#include "rpc/supply.h"

#include "base/alloc.h"
#include "base/progress.h"
#include "engine/model/gguf_writer.h"

struct mr_supply {
    const mr_gguf *gguf;
    const mr_arch *arch;
    mr_pool *pool;
    const atomic_bool *interrupted;
    mr_buf outline;
    mr_digest *digests; /* for each tensor of the file */
    bool *is_digested;
};

/* The tensors of a share, in the file's order. */
typedef struct {
    size_t *indices;
    size_t count;
} tensor_list;

mr_supply *mr_supply_create(const mr_gguf *gguf, const mr_arch *arch, mr_pool *pool,
                            const atomic_bool *interrupted) {
    const size_t count = mr_gguf_tensor_count(gguf);
    mr_supply *supply = mr_alloc(1, sizeof *supply);
    *supply = (mr_supply){gguf,
                          arch,
                          pool,
                          interrupted,
                          .digests = mr_alloc(count, sizeof(mr_digest)),
                          .is_digested = mr_alloc(count, sizeof(bool))};
    mr_gguf_write_outline(gguf, (const char *[]){"general.architecture", arch->name, NULL}, &supply->outline);
    return supply;
}

void mr_supply_destroy(mr_supply *supply) {
    if (!supply) return;
    mr_buf_free(&supply->outline);
    free(supply->digests);
    free(supply->is_digested);
    free(supply);
}

/* The model was surveyed before it was split, so this finds no fault. */
static tensor_list list_tensors(const mr_supply *supply, mr_share share) {
    const size_t count = mr_gguf_tensor_count(supply->gguf);
    tensor_list list = {mr_alloc(count, sizeof(size_t)), 0};
    bool *used = mr_alloc(count, sizeof *used);
    (void)mr_model_weights_survey(supply->gguf, supply->arch, share, used, &(uint64_t){0}, &(mr_error){0});
    for (size_t i = 0; i < count; i++) {
        if (used[i]) list.indices[list.count++] = i;
    }
    free(used);
    return list;
}

typedef struct {
    mr_supply *supply;
    tensor_list list;
    mr_digest *digests; /* in the list's order */
    atomic_bool failed;
    mr_error *err;
} digestion;

static void digest_tensor(void *context, int task, int thread) {
    (void)thread;
    digestion *work = context;
    const mr_supply *supply = work->supply;
    const size_t index = work->list.indices[task];
    const mr_gguf_tensor *tensor = mr_gguf_tensor_at(supply->gguf, index);
    mr_error err = {MR_CANCELLED, "the worker is stopping"};
    if (!supply->is_digested[index] && !work->failed && !*supply->interrupted) {
        supply->is_digested[index] =
            mr_digest_file(mr_gguf_place(supply->gguf, tensor), tensor->bytes, &supply->digests[index], &err);
    }
    work->digests[task] = supply->digests[index];
    if (!supply->is_digested[index] && !atomic_exchange(&work->failed, true)) *work->err = err;
}

bool mr_supply_assign(mr_supply *supply, mr_link *link, mr_share share, mr_stage_limits limits,
                      mr_error *err) {
    if (supply->outline.size > MR_MAX_OUTLINE_BYTES) {
        return mr_fail(err, MR_BAD_INPUT,
                       "the model's settings and shapes take more than the %d MiB that a peer reads",
                       MR_MAX_OUTLINE_BYTES >> 20);
    }
    digestion work = {supply, list_tensors(supply, share), .err = err};
    work.digests = mr_alloc(work.list.count, sizeof *work.digests);
    mr_pool_run(supply->pool, (int)work.list.count, digest_tensor, &work);
    if (!work.failed) {
        mr_link_allow(link, work.list.count);
        mr_link_send(link, mr_assignment_encode(&(mr_assignment){share, limits, work.digests, work.list.count,
                                                                 mr_buf_str(&supply->outline)}));
    }
    free(work.digests);
    free(work.list.indices);
    return !work.failed;
}

typedef struct {
    const mr_gguf *gguf;
    mr_link *link;
    mr_progress *progress;
    int64_t sent_bytes;
} upload;

static bool send_tensor(upload *work, const mr_gguf_tensor *tensor, mr_error *err) {
    for (uint64_t done = 0; done < tensor->bytes; done += MR_RPC_PIECE_BYTES) {
        mr_rpc_frame *piece =
            mr_rpc_frame_create(MR_RPC_PIECE, NULL, MR_MIN(tensor->bytes - done, MR_RPC_PIECE_BYTES));
        if (!mr_gguf_read(work->gguf, tensor, done, piece->size, piece->body, err) ||
            !mr_link_await_room(work->link, err)) {
            free(piece);
            return false;
        }
        mr_progress_update(work->progress, work->sent_bytes += piece->size);
        mr_link_send(work->link, piece);
    }
    return true;
}

static bool send_wanted(upload *work, tensor_list list, const uint8_t *wanted, const char *name,
                        mr_error *err) {
    int64_t total = 0;
    for (size_t i = 0; i < list.count; i++)
        total += wanted[i] ? (int64_t)mr_gguf_tensor_at(work->gguf, list.indices[i])->bytes : 0;
    char *label = mr_sprintf("sending layers to %s", name);
    work->progress = mr_progress_create(label, MR_PROGRESS_BYTES, 0, total);
    bool ok = true;
    for (size_t i = 0; ok && i < list.count; i++)
        ok = !wanted[i] || send_tensor(work, mr_gguf_tensor_at(work->gguf, list.indices[i]), err);
    mr_progress_destroy(work->progress);
    free(label);
    return ok;
}

bool mr_supply_upload(const mr_supply *supply, mr_link *link, mr_share share, const char *name,
                      mr_error *err) {
    mr_rpc_frame *want = mr_link_answer(link, MR_RPC_WANT, err);
    if (!want) return false;
    const tensor_list list = list_tensors(supply, share);
    bool ok = want->size == list.count;
    if (!ok)
        mr_link_blame(link, mr_error_set(err, MR_BAD_INPUT, "it answered for %u tensors of %zu", want->size,
                                         list.count));
    ok = ok && send_wanted(&(upload){supply->gguf, .link = link}, list, want->body, name, err);
    free(list.indices);
    free(want);
    return ok;
}

bool mr_supply_await(mr_link *link, uint64_t *hash, mr_error *err) {
    mr_rpc_frame *ready = mr_link_answer(link, MR_RPC_READY, err);
    uint64_t own = 0;
    const bool ok = ready && (mr_rpc_number_decode(ready, &own, err) || mr_link_blame(link, err));
    *hash += own;
    free(ready);
    return ok;
}
