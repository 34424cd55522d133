topology_libtopology_la_SOURCES += \
	topology/fabric/conf.c \
	topology/fabric/fabric.c topology/fabric/fabric.h \
	topology/fabric/hostlist.c topology/fabric/hostlist.h \
	topology/fabric/ibnetdiscover.c \
	topology/fabric/path.c topology/fabric/path.h \
	topology/fabric/switches.c topology/fabric/switches.h \
	topology/fabric/yaml.c
