# How a model is divided among ranks. Link with libconfig.la and common/libbase.la.
noinst_LTLIBRARIES += common/model/libshard.la
common_model_libshard_la_SOURCES = \
	common/model/canonical.c common/model/canonical.h \
	common/model/memory.c common/model/memory.h \
	common/model/parameters.c common/model/parameters.h \
	common/model/schedule.c common/model/schedule.h \
	common/model/shard.c common/model/shard.h
