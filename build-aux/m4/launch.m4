# PENTAD_LAUNCH
# Finds Slurm, for the plugin, and PMIx, for the launcher's exchange. Each is used if it is there;
# --with-NAME makes it required, and --without-NAME leaves it out.
AC_DEFUN([PENTAD_LAUNCH], [
  PENTAD_SLURM
  PENTAD_PMIX
])

# PENTAD_SLURM
# A plugin loads only into the release (YY.MM) whose headers it was built with. SLURM_RELEASE is that
# release, for make and as a string for C. Without Slurm it is empty, and for C undefined.
AC_DEFUN([PENTAD_SLURM], [
  AC_ARG_WITH([slurm],
    [AS_HELP_STRING([--with-slurm@<:@=PREFIX@:>@], [build the Slurm plugin @<:@default: if found@:>@])],
    [], [with_slurm=check])
  AS_CASE([$with_slurm], [yes|no|check|/usr|/usr/], [SLURM_CPPFLAGS= SLURM_BINDIR=/usr/bin], [
    dnl As a system's, since they do not pass our warnings.
    SLURM_CPPFLAGS="-isystem $with_slurm/include"
    SLURM_BINDIR=$with_slurm/bin
    dnl Or the compiler would go on to the system's headers, which may be another release's.
    AS_IF([test ! -f "$with_slurm/include/slurm/spank.h"],
      [AC_MSG_ERROR([$with_slurm/include/slurm/spank.h is missing; give --with-slurm the prefix that Slurm is installed in])])
  ])
  AC_SUBST([SLURM_CPPFLAGS])
  AC_SUBST([SLURM_BINDIR])

  have_slurm=no
  SLURM_RELEASE=
  pentad_slurm_summary=no
  AS_IF([test "$with_slurm" != no], [
    pentad_saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$SLURM_CPPFLAGS $CPPFLAGS"
    AC_CHECK_HEADER([slurm/spank.h], [
      have_slurm=yes
      PENTAD_SLURM_RELEASE([22.05], [26.05])
      PENTAD_SLURM_INTERFACE
    ])
    CPPFLAGS=$pentad_saved_CPPFLAGS
    AS_IF([test "$have_slurm" = no && test "$with_slurm" != check],
      [AC_MSG_ERROR([slurm/spank.h is missing; install libslurm-dev, or name Slurm's prefix in --with-slurm])])
  ])
  AC_SUBST([SLURM_RELEASE])
  AM_CONDITIONAL([HAVE_SLURM], [test "$have_slurm" = yes])
  PENTAD_SUMMARY([Slurm plugin], [$pentad_slurm_summary])
])

# PENTAD_SLURM_RELEASE(OLDEST, NEWEST)
# Reads the release from Slurm's headers. Refuses one before OLDEST, and warns of one after NEWEST.
AC_DEFUN([PENTAD_SLURM_RELEASE], [
  AC_MSG_CHECKING([for Slurm's version])
  AC_COMPUTE_INT([pentad_slurm_number], [SLURM_VERSION_NUMBER], [@%:@include <slurm/slurm.h>],
    [AC_MSG_FAILURE([slurm/slurm.h gives no version; install all of Slurm's headers, or use --without-slurm])])
  SLURM_RELEASE=$(printf %d.%02d $((pentad_slurm_number >> 16)) $((pentad_slurm_number >> 8 & 255)))
  pentad_slurm_version=$SLURM_RELEASE.$((pentad_slurm_number & 255))
  AC_MSG_RESULT([$pentad_slurm_version])

  pentad_slurm_summary="yes, for Slurm $SLURM_RELEASE (headers of $pentad_slurm_version)"
  AS_VERSION_COMPARE([$SLURM_RELEASE], [$1],
    [AC_MSG_ERROR([Slurm $pentad_slurm_version is too old: the plugin needs $1 or later; name a newer one in --with-slurm, or build the rest with --without-slurm])])
  AS_VERSION_COMPARE([$SLURM_RELEASE], [$2], [], [], [
    AC_MSG_WARN([Slurm $SLURM_RELEASE is newer than $2, the last that pentad was tested with; run 'make check' before you enable the plugin])
    pentad_slurm_summary="$pentad_slurm_summary, which is untested"
  ])
  AC_DEFINE_UNQUOTED([SLURM_RELEASE], ["$SLURM_RELEASE"], [The Slurm release that the plugin loads into.])
])

# PENTAD_SLURM_INTERFACE
# What the plugin takes from Slurm's headers, with the types that it assumes.
AC_DEFUN([PENTAD_SLURM_INTERFACE], [
  AC_MSG_CHECKING([whether Slurm's headers have what the plugin uses])
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[
@%:@include <slurm/slurm.h>
@%:@include <slurm/spank.h>
SPANK_PLUGIN(probe, 1)
slurm_conf_t conf;
spank_item_t items[] = {S_JOB_ARGV, S_JOB_ENV, S_JOB_NNODES, S_JOB_STEPID, S_JOB_TOTAL_TASK_COUNT,
                        S_TASK_ID};
_Static_assert(_Generic(conf.srun_port_range, uint16_t *: 1), "SrunPortRange");
_Static_assert(_Generic(conf.comm_params, char *: 1), "CommunicationParameters");
_Static_assert(SLURM_MAX_NORMAL_STEP_ID == 0xfffffff0, "as in plugin/hooks.h");
]])], [AC_MSG_RESULT([yes])], [
    AC_MSG_RESULT([no])
    AC_MSG_FAILURE([the headers of Slurm $SLURM_RELEASE lack something that the plugin uses; get a newer pentad, or build the rest with --without-slurm])
  ])
])

AC_DEFUN([PENTAD_PMIX], [
  AC_ARG_WITH([pmix],
    [AS_HELP_STRING([--with-pmix@<:@=PREFIX@:>@], [exchange through PMIx @<:@default: if found@:>@])],
    [], [with_pmix=check])

  have_pmix=no
  AS_IF([test "$with_pmix" != no], [
    pentad_saved_path=$PKG_CONFIG_PATH
    AS_CASE([$with_pmix], [yes|check], [],
      [export PKG_CONFIG_PATH="$with_pmix/lib/pkgconfig:$with_pmix/lib64/pkgconfig:$PKG_CONFIG_PATH"])
    PKG_CHECK_MODULES([PMIX], [pmix >= 4], [have_pmix=yes], [have_pmix=no])
    PKG_CONFIG_PATH=$pentad_saved_path
    AS_IF([test "$have_pmix" = no && test "$with_pmix" != check],
      [AC_MSG_ERROR([PMIx 4 or later is missing; install libpmix-dev, or name its prefix in --with-pmix])])
  ])
  AS_IF([test "$have_pmix" = yes], [AC_DEFINE([HAVE_PMIX], [1], [Define if PMIx is used.])])
  AM_CONDITIONAL([HAVE_PMIX], [test "$have_pmix" = yes])
  PENTAD_SUMMARY([PMIx], [$have_pmix])
])
