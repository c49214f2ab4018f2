mr_test(test_tokenizer mr_text)
mr_test(test_chat mr_text)
mr_test(test_prompter mr_prompter)
