# The tests of libmillrace.
