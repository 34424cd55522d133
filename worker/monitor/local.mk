# What a step itself calls is part of the trainer.
worker_libtrainer_la_SOURCES += \
	worker/monitor/blame.c worker/monitor/blame.h \
	worker/monitor/figures.h \
	worker/monitor/ledger.c worker/monitor/ledger.h \
	worker/monitor/nodes.c worker/monitor/nodes.h \
	worker/monitor/tally.c worker/monitor/tally.h \
	worker/monitor/tracker.c worker/monitor/tracker.h \
	worker/monitor/trail.h

noinst_LTLIBRARIES += worker/monitor/libmonitor.la
worker_monitor_libmonitor_la_SOURCES = \
	worker/monitor/cards.c worker/monitor/cards.h \
	worker/monitor/diagnosis.c worker/monitor/diagnosis.h \
	worker/monitor/evidence.h \
	worker/monitor/heat.c worker/monitor/heat.h \
	worker/monitor/monitor.c worker/monitor/monitor.h \
	worker/monitor/peers.c worker/monitor/peers.h \
	worker/monitor/review_json.c worker/monitor/review_json.h \
	worker/monitor/signs.c \
	worker/monitor/watchdog.c worker/monitor/watchdog.h \
	worker/monitor/wording.c
