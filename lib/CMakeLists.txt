# libmillrace: the engine as a shared library.
