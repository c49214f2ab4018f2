mr_tests(mr_prompter)
