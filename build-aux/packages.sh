# shellcheck shell=bash
# The Debian packages that pentad needs, and their installation. Source it after shell.sh.

BUILD_PACKAGES=(
    build-essential autoconf automake libtool pkg-config
    libcsv-dev libhwloc-dev libhwloc-plugins libjansson-dev libpmix-dev libxml2-dev libyaml-dev
    libopenblas-openmp-dev libopenmpi-dev libxxhash-dev openmpi-bin
    bats libboost-context-dev libcmocka-dev iproute2 jq locales mandoc procps strace
)
SLURM_PACKAGES=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins libslurm-dev munge)
LINT_PACKAGES=(clang-format clang-tidy git libomp-dev python3-venv shellcheck)

# Debian starts these when it installs them. The sandbox runs private ones.
SERVICES=(slurmctld slurmd munge)

# Prints those of its arguments that no installed package is or provides.
missing_packages() {
    local installed package
    installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides} \n' |
        sed -n 's/,/ /g; s/^installed / /p')
    for package; do
        [[ $installed == *" $package "* ]] || echo "$package"
    done
}

# Prints a sign of a Slurm on this machine, whether from packages, from source or from a module.
find_slurm() {
    local dir name
    local -a path
    IFS=: read -ra path <<<"$PATH"
    for dir in "${path[@]}" /usr/{,local/}{,s}bin {/opt,/usr/local,/cm/shared/apps}/slurm*/{,*/}{,s}bin; do
        for name in srun slurmd slurmctld slurmdbd; do
            [[ -x $dir/$name ]] && echo "$dir/$name" && return
        done
    done
    for name in "${SLURM_CONF-}" {/etc,/etc/slurm*,/usr/local/etc,/run/slurm/conf}/slurm.conf; do
        [[ -f $name ]] && echo "$name" && return
    done
    return 1
}

# Runs as root, with the names of packages that are not installed.
apt_install() {
    local status=0 service
    export DEBIAN_FRONTEND=noninteractive PATH=$PATH:/usr/sbin:/sbin
    apt-get update || true # one dead source need not be ours
    apt-get install --yes --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 "$@" ||
        status=$?
    for service in "${SERVICES[@]}"; do
        [[ " $* " == *" $service "* ]] || continue
        if [[ -d /run/systemd/system ]]; then
            systemctl disable --now "$service"
        else
            invoke-rc.d "$service" stop
            update-rc.d "$service" disable
        fi
    done
    return "$status"
}

install_packages() {
    local -a missing sudo=()
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        say "packages are installed only on Debian and its relatives; going on with what is here."
        say "if the build fails, install this system's equivalents of: $*"
        return
    fi
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]} > 0)) || return 0

    if ((EUID != 0)); then
        sudo=(sudo)
        say "sudo is needed to install: ${missing[*]}"
        if ! command -v sudo >/dev/null || ! sudo true; then
            say "cannot use sudo; have root run: apt-get install --no-install-recommends ${missing[*]}"
            return 1
        fi
    fi
    say "installing ${missing[*]}"
    # Root gets the function's text, since it may be unable to read a home directory on NFS.
    # shellcheck disable=SC2317 # quietly calls it
    install_as_root() {
        "${sudo[@]}" bash -c "$(declare -p SERVICES; declare -f apt_install); apt_install \"\$@\"" \
            apt_install "${missing[@]}"
    }
    quietly build/log/packages.log install_as_root
}

install_build_packages() {
    local slurm lacking=
    if ! slurm=$(find_slurm); then
        install_packages "${BUILD_PACKAGES[@]}" "${SLURM_PACKAGES[@]}"
        return
    fi
    command -v dpkg-query >/dev/null && lacking=$(missing_packages "${SLURM_PACKAGES[@]}" | xargs)
    if [[ $lacking ]]; then
        say "Slurm is here already ($slurm), so these are not installed: $lacking"
        say "the plugin needs that Slurm's headers; the sandbox needs its daemons and munged"
    fi
    install_packages "${BUILD_PACKAGES[@]}"
}

install_lint_packages() {
    install_packages "${LINT_PACKAGES[@]}" jq
}
