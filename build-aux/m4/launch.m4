# PENTAD_LAUNCH
# Finds Slurm, for the plugin, and PMIx, for the launcher's exchange. Each is used if it is there;
# --with-NAME makes it required, and --without-NAME leaves it out.
AC_DEFUN([PENTAD_LAUNCH], [
  PENTAD_SLURM
  PENTAD_PMIX
])

AC_DEFUN([PENTAD_SLURM], [
  AC_ARG_WITH([slurm],
    [AS_HELP_STRING([--with-slurm@<:@=PREFIX@:>@], [build the Slurm plugin @<:@default: if found@:>@])],
    [], [with_slurm=check])
  AS_CASE([$with_slurm], [yes|no|check], [SLURM_CPPFLAGS=], [SLURM_CPPFLAGS="-I$with_slurm/include"])
  AC_SUBST([SLURM_CPPFLAGS])

  have_slurm=no
  AS_IF([test "$with_slurm" != no], [
    pentad_saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$SLURM_CPPFLAGS $CPPFLAGS"
    AC_CHECK_HEADER([slurm/spank.h], [have_slurm=yes])
    CPPFLAGS=$pentad_saved_CPPFLAGS
    AS_IF([test "$have_slurm" = no && test "$with_slurm" != check],
      [AC_MSG_ERROR([slurm/spank.h is missing; install libslurm-dev, or name Slurm's prefix in --with-slurm])])
  ])
  AM_CONDITIONAL([HAVE_SLURM], [test "$have_slurm" = yes])
  PENTAD_SUMMARY([Slurm plugin], [$have_slurm])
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
