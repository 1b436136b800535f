model_list:
  - model_name: over-openai
    litellm_params:
      model: openai/fake-1
      api_base: os.environ/OPENAI_BASE_URL
      api_key: os.environ/OPENAI_API_KEY
    model_info: {supports_reasoning: true}
  - model_name: over-chat
    litellm_params:
      model: hosted_vllm/fake-1
      api_base: os.environ/OPENAI_BASE_URL
      api_key: os.environ/OPENAI_API_KEY
  - model_name: over-anthropic
    litellm_params:
      model: anthropic/fake-1
      api_base: os.environ/ANTHROPIC_BASE_URL
      api_key: os.environ/ANTHROPIC_API_KEY
    model_info: {supports_reasoning: true}
litellm_settings:
  disable_hf_tokenizer_download: true
router_settings:
  num_retries: 0
  disable_cooldowns: true
general_settings:
  cancel_on_disconnect: true
