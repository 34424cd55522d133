# Link with common/libbase.la.
noinst_LTLIBRARIES += model/libmodel.la
model_libmodel_la_SOURCES = \
	model/bytes_sent.c model/bytes_sent.h \
	model/checks.c \
	model/compare.c \
	model/config.c model/config_rope.c model/config_settings.c \
	model/families/deepseek_v3.c \
	model/families/families.h \
	model/families/gemma3.c \
	model/families/glm4_moe.c \
	model/families/gpt2.c \
	model/families/gpt_oss.c \
	model/families/granite.c \
	model/families/llama.c \
	model/families/llama4.c \
	model/families/mistral.c \
	model/families/olmo.c \
	model/families/phi3.c \
	model/families/qwen.c \
	model/families/qwen_next.c \
	model/families/smollm3.c \
	model/families/unknown.c \
	model/family.h \
	model/groups.c model/groups.h \
	model/hf_names.c model/hf_names.h \
	model/lora.c model/lora.h \
	model/memory.c model/memory.h \
	model/model.h \
	model/modules/attention.c model/modules/attention.h \
	model/modules/delta_net.c \
	model/modules/embedding.c model/modules/embedding.h \
	model/modules/mlp.c model/modules/mlp.h \
	model/modules/module.c model/modules/module.h \
	model/narrow.c model/narrow.h \
	model/parameters.c model/parameters.h \
	model/portable.c model/portable.h \
	model/schedule.c model/schedule.h \
	model/shard.c model/shard.h \
	model/split.c \
	model/tensors.c model/tensors.h \
	model/timeline.c model/timeline.h
model_libmodel_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
model_libmodel_la_LIBADD = $(JANSSON_LIBS) -lm

if HAVE_CMOCKA
model_tests = tests/model/config.test tests/model/model.test tests/model/schedule.test \
	tests/model/families.test tests/model/shard.test tests/model/split.test \
	tests/model/timeline.test
check_PROGRAMS += $(model_tests)
TESTS += $(model_tests)
config_test_helpers = \
	tests/model/configs.c tests/model/configs.h tests/common/scratch.c tests/common/scratch.h
model_test_libraries = model/libmodel.la topology/libspec.la common/libbase.la $(CMOCKA_LIBS)
tests_model_config_test_SOURCES = tests/model/config.c $(config_test_helpers)
tests_model_config_test_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
tests_model_config_test_LDADD = $(model_test_libraries)
tests_model_families_test_SOURCES = tests/model/families.c $(config_test_helpers)
tests_model_families_test_LDADD = $(model_test_libraries)
tests_model_split_test_SOURCES = tests/model/split.c $(config_test_helpers)
tests_model_split_test_LDADD = $(model_test_libraries)
tests_model_model_test_SOURCES = tests/model/model.c $(config_test_helpers)
tests_model_model_test_LDADD = $(model_test_libraries)
tests_model_schedule_test_SOURCES = tests/model/schedule.c tests/model/pipelines.h
tests_model_schedule_test_LDADD = $(model_test_libraries)
tests_model_shard_test_SOURCES = tests/model/shard.c
tests_model_shard_test_LDADD = $(model_test_libraries)
tests_model_timeline_test_SOURCES = tests/model/timeline.c tests/model/pipelines.h
tests_model_timeline_test_LDADD = $(model_test_libraries)
endif
