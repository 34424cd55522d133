worker_libtrainer_la_SOURCES += \
	worker/optim/adamw.c worker/optim/adamw.h \
	worker/optim/expert_bias.c worker/optim/expert_bias.h \
	worker/optim/lr_schedule.c worker/optim/lr_schedule.h \
	worker/optim/staging.c worker/optim/staging.h
