/* The JSON files of a Hugging Face folder, with a form feed after each, and then the plan that they call for.
 */
#include <string.h>

#include "base/alloc.h"
#include "engine/model/convert_plan.h"
#include "engine/model/hf_tokenizer.h"
#include "tests/fuzz/folder.h"

enum { MOST_TOKENS = 4096 }; /* a larger vocabulary is only padded, which is slow and finds nothing */

static const char *const names[] = {"config.json",           "tokenizer.json",
                                    "tokenizer_config.json", "generation_config.json",
                                    "modules.json",          "1_Pooling/config.json"};

static mr_safetensors *open_weights(void) {
    static const char header[] =
        "{\"model.embed_tokens.weight\":{\"dtype\":\"F16\",\"shape\":[8,32],\"data_offsets\":[0,512]}}";
    mr_buf file = {0};
    uint64_t size = sizeof header - 1;
    mr_buf_add(&file, &size, sizeof size);
    mr_buf_printf(&file, "%s%512s", header, "");
    fuzz_put(MR_SAFETENSORS_FILE, mr_buf_str(&file));
    mr_buf_free(&file);
    mr_error err;
    mr_safetensors *weights = mr_safetensors_open(fuzz_folder(), &err);
    fuzz_check(weights);
    return weights;
}

static void make_plan(const mr_hf_config *config) {
    mr_error err;
    mr_convert_plan plan = {0};
    mr_safetensors *weights = open_weights();
    fuzz_check(
        !mr_convert_plan_make(&plan, config, weights, &err)); /* every model has more than embeddings */
    mr_convert_plan_free(&plan);
    mr_safetensors_close(weights);
}

/* Whether the tokenizer was accepted too. */
static bool convert(mr_str input) {
    for (size_t i = 0; i < MR_COUNT(names); i++) fuzz_put(names[i], fuzz_next(&input, MR_STR("\f")));
    mr_error err;
    mr_hf_config config;
    if (!mr_hf_config_load(fuzz_folder(), &config, &err)) return false;
    make_plan(&config);
    mr_gguf_writer *writer = mr_gguf_writer_create();
    mr_hf_config_put(&config, writer);
    bool ok = mr_hf_tokenizer_put(fuzz_folder(), MR_MIN(config.n_vocabulary, MOST_TOKENS), writer, &err);
    mr_gguf_writer_destroy(writer);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    (void)convert((mr_str){size ? (const char *)data : "", size});
    return 0;
}

/* The seeds have ' for ". */
#define SHAPE                                                                                                \
    "'num_hidden_layers':1,'hidden_size':32,'intermediate_size':32,'vocab_size':8,'num_attention_heads':4,"  \
    "'max_position_embeddings':64"
#define BYTE_LEVEL                                                                                           \
    "\f{'model':{'type':'BPE','vocab':{'a':0,'b':1,'ab':2},'merges':['a "                                    \
    "b']},'decoder':{'type':'ByteLevel'},"                                                                   \
    "'added_tokens':[{'id':3,'content':'<s>','special':true}],"                                              \
    "'pre_tokenizer':{'type':'ByteLevel','add_prefix_space':false}}"                                         \
    "\f{'bos_token':'<s>','eos_token':{'content':'<s>'},'chat_template':[{'name':'default','template':'x'}]" \
    ","                                                                                                      \
    "'added_tokens_decoder':{'4':{'content':'<t>'}}}\f{'eos_token_id':[3,4]}"

#define PIECES                                                                                               \
    "\f{'model':{'type':'BPE','byte_fallback':true,'unk_token':'<unk>','merges':[['a','b']],"                \
    "'vocab':{'<unk>':0,'a':1,'b':2,'ab':3,'<0x0A>':4}},"                                                    \
    "'pre_tokenizer':{'type':'Metaspace','replacement':'\\u2581','prepend_scheme':'first','split':false}}"
#define WORDS                                                                                                \
    "\f{'model':{'type':'WordPiece','continuing_subword_prefix':'##','max_input_chars_per_word':100,"        \
    "'unk_token':'[UNK]','vocab':{'[UNK]':0,'[CLS]':1,'[SEP]':2,'a':3,'##b':4}},"                            \
    "'normalizer':{'type':'BertNormalizer'},'pre_tokenizer':{'type':'BertPreTokenizer'},"                    \
    "'post_processor':{'type':'BertProcessing','cls':['[CLS]',1],'sep':['[SEP]',2]}}\f{'do_lower_case':"     \
    "true}"

static const char *const seeds[] = {
    "{'model_type':'llama'," SHAPE ",'rope_scaling':{'rope_type':'llama3','factor':8,'low_freq_factor':1,"
    "'high_freq_factor':4,'original_max_position_embeddings':16}}" BYTE_LEVEL,
    "{'model_type':'qwen3'," SHAPE ",'rope_scaling':{'type':'yarn','factor':4,"
    "'original_max_position_embeddings':16}}" BYTE_LEVEL,
    "{'model_type':'phi3'," SHAPE ",'original_max_position_embeddings':16,'sliding_window':8,"
    "'rope_scaling':{'type':'longrope','short_factor':[1,1,1,1],'long_factor':[1,2,3,4]}}" PIECES,
    "{'model_type':'gemma3_text'," SHAPE ",'layer_types':['sliding_attention']}" PIECES,
    "{'model_type':'gpt2','n_layer':1,'n_embd':32,'n_head':4,'vocab_size':8}" BYTE_LEVEL,
    "{'model_type':'bert'," SHAPE "}" WORDS
    "\f{}\f[{'type':'a.Pooling','path':'1_Pooling'}]\f{'pooling_mode':'mean'}",
};

void fuzz_seeds(void (*add)(mr_str input)) {
    for (size_t i = 0; i < MR_COUNT(seeds); i++) {
        char *seed = mr_strdup(seeds[i]);
        for (char *quote = strchr(seed, '\''); quote; quote = strchr(quote, '\'')) *quote = '"';
        fuzz_check(convert(mr_str_of(seed)));
        add(mr_str_of(seed));
        free(seed);
    }
}
