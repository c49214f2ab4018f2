/* Vocabularies, and text through them. An input is lines, each with a letter that says what the rest of it
 * is:
 *
 *     K  the kind and its switches, one byte each      1 to 6  a token of that type, scored by its length
 *     M  a merge                                       B E L R the latest token is BOS or EOS, or strips
 *     T  the text, to the end of the input */
#include <string.h>

#include "base/alloc.h"
#include "engine/text/tokenizer.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_LINES = 256 };

typedef struct {
    mr_tokenizer_spec spec;
    mr_str tokens[MAX_LINES], merges[MAX_LINES], text;
    int32_t types[MAX_LINES], left[MAX_LINES], right[MAX_LINES];
    float scores[MAX_LINES];
} input;

static void read_kind(mr_tokenizer_spec *spec, mr_str line) {
    static const char *const kinds[][3] = {
        {"gpt2", "gpt-2"},        {"gpt2", "smollm"},        {"gpt2", "llama-bpe"},
        {"gpt2", "qwen2"},        {"gpt2", "tekken"},        {"llama"},
        {"llama", NULL, "first"}, {"llama", NULL, "always"}, {"bert"},
    };
    if (line.size < 2) return;
    const char *const *kind = kinds[(uint8_t)(line.data[0] - '0') % MR_COUNT(kinds)];
    unsigned switches = (uint8_t)line.data[1];
    spec->model = mr_str_of(kind[0]);
    spec->pre = mr_str_of(kind[1]);
    spec->prepend_scheme = mr_str_of(kind[2]);
    spec->add_space_prefix = spec->lowercase = switches & 1;
    spec->add_eos = spec->strip_accents = switches & 2;
    spec->add_bos = switches & 4;
}

static void read_line(input *in, char letter, mr_str line) {
    mr_tokenizer_spec *spec = &in->spec;
    int32_t latest = (int32_t)spec->n_tokens - 1;
    switch (letter) {
    case 'K': read_kind(spec, line); break;
    case 'M': in->merges[spec->n_merges++] = line; break;
    case 'B': spec->roles[MR_ROLE_BOS] = latest; break;
    case 'E': spec->roles[MR_ROLE_EOS] = latest; break;
    case 'L': in->left[spec->strip_left.count++] = latest; break;
    case 'R': in->right[spec->strip_right.count++] = latest; break;
    default:
        in->tokens[spec->n_tokens] = line;
        in->types[spec->n_tokens] = letter - '0';
        in->scores[spec->n_tokens] = 3 - (float)line.size;
        spec->n_types = spec->n_scores = ++spec->n_tokens;
    }
}

static void read_input(input *in, mr_str rest) {
    in->spec = (mr_tokenizer_spec){
        .tokens = in->tokens,
        .types = in->types,
        .merges = in->merges,
        .scores = in->scores,
        .strip_left = {in->left, 0},
        .strip_right = {in->right, 0},
        .has_add_bos = true,
        .roles = {MR_NO_TOKEN, MR_NO_TOKEN, MR_NO_TOKEN, MR_NO_TOKEN},
        .unknown = 0,
    };
    for (int n = 0; n < MAX_LINES && rest.size > 0 && rest.data[0] != 'T'; n++) {
        const char *end = memchr(rest.data + 1, '\n', rest.size - 1);
        if (!end) break;
        read_line(in, rest.data[0], (mr_str){rest.data + 1, (size_t)(end - rest.data) - 1});
        rest = (mr_str){end + 1, rest.size - (size_t)(end + 1 - rest.data)};
    }
    in->text = rest.size > 0 ? (mr_str){rest.data + 1, rest.size - 1} : MR_STR("");
}

/* Plain text gives no control token but WordPiece's unknown one, which is token 0. */
static void check(const mr_tokenizer *tokenizer, mr_str text, unsigned flags) {
    const mr_vocab *vocab = mr_tokenizer_vocab(tokenizer);
    mr_tokens tokens = {0};
    mr_error err;
    (void)mr_tokenizer_encode(tokenizer, mr_unmarked(text), flags, &tokens, &err);
    for (size_t i = 0; i < tokens.count; i++) {
        int32_t id = tokens.ids[i];
        fuzz_check(id >= 0 && id < vocab->size);
        fuzz_check(flags || vocab->types[id] != MR_TOKEN_CONTROL || (vocab->kind == MR_WORDPIECE && id == 0));
    }
    free(tokens.ids);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static input in;
    read_input(&in, (mr_str){(const char *)data, size});
    mr_error err;
    mr_tokenizer *tokenizer = mr_tokenizer_create(&in.spec, &err);
    if (!tokenizer) return 0;
    check(tokenizer, in.text, 0);
    check(tokenizer, in.text, MR_ENCODE_CONTROLS | MR_ENCODE_BOS | MR_ENCODE_EOS);
    mr_tokenizer_destroy(tokenizer);
    return 0;
}

void fuzz_seeds(void (*add)(mr_str input)) {
#define BYTE_LEVEL                                                                                           \
    "3<s>\nB\nE\n1a\n1b\n1Ġ\n1Ã\n1©\n1ab\n1Ġab\n4<t>\nL\n5[PAD]\nMa b\nMĠ ab\nT<s>ab ab's  <t>\n12 "    \
    "Abe\u0301世"
#define PIECES "2<unk>\n3<s>\n3</s>\nR\n6<0xC3>\n6<0xA9>\n1▁\n1a\n1世\n1aa\n1▁aa\n4▁▁\n"
    add(MR_STR("K00\n" BYTE_LEVEL));
    add(MR_STR("K36\n" BYTE_LEVEL));
    add(MR_STR("K44\n" BYTE_LEVEL));
    add(MR_STR("K55\n" PIECES "Taa aaa</s> \né世  a▁"));
    add(MR_STR("K67\n" PIECES "Ma a\nM▁ aa\nTaa<s>aaa é"));
    add(MR_STR("K83\n1[UNK]\n3[CLS]\n3[SEP]\n1▁a\n1b\n1▁,\n1▁世\nTÁb, İ世ab\u0301\x01 [SEP]c"));
}
