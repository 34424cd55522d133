worker_libtrainer_la_SOURCES += \
	worker/checkpoint/gradients.c worker/checkpoint/gradients.h \
	worker/checkpoint/import.c worker/checkpoint/import.h \
	worker/checkpoint/import_digest.c \
	worker/checkpoint/names.c worker/checkpoint/names.h \
	worker/checkpoint/output.c worker/checkpoint/output.h \
	worker/layers/attention.c \
	worker/layers/block.c worker/layers/block.h \
	worker/layers/embedding.c \
	worker/layers/head.c \
	worker/layers/initial.c worker/layers/initial.h \
	worker/layers/mlp.c worker/layers/mlp.h \
	worker/layers/moe.c \
	worker/layers/pass.h \
	worker/layers/stage.c worker/layers/stage.h \
	worker/optim/adamw.c worker/optim/adamw.h \
	worker/optim/lr_schedule.c worker/optim/lr_schedule.h \
	worker/parallel/ring_attention.c worker/parallel/ring_attention.h \
	worker/parallel/data_zero.c worker/parallel/data_zero.h \
	worker/parallel/expert.c worker/parallel/expert.h \
	worker/parallel/group.c worker/parallel/group.h \
	worker/parallel/mesh.c worker/parallel/mesh.h \
	worker/parallel/pipeline.c worker/parallel/pipeline.h \
	worker/parallel/tensor.c worker/parallel/tensor.h \
	worker/optim/staging.c worker/optim/staging.h
