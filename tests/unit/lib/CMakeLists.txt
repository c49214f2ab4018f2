# mr_engine only writes the toy model: the library exports none of its symbols, and uses a copy of its own.
mr_tests(libmillrace mr_engine)
