add_library(mr_model STATIC
  arch.c weights.c
  gguf.c gguf_values.c gguf_writer.c names.c wrong_file.c
  convert.c convert_plan.c hf_config.c hf_pipeline.c hf_tokenizer.c json_file.c quantize.c safetensors.c
  hub.c hub_client.c resolve.c)
target_link_libraries(mr_model PUBLIC mr_base mr_kernels PkgConfig::jansson PRIVATE PkgConfig::crypto)
