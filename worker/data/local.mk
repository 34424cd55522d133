# Link with common/libbase.la.
noinst_LTLIBRARIES += worker/data/libdata.la
worker_data_libdata_la_SOURCES = \
	worker/data/dataset.c worker/data/dataset.h \
	worker/data/llmc.c \
	worker/data/megatron.c \
	worker/data/shuffle.c worker/data/shuffle.h \
	worker/data/tokens.c worker/data/tokens.h
