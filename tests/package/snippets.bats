#!/usr/bin/env bats
# The plugstack snippets, as an admin enables them.
# shellcheck disable=SC2016,SC2153,SC2154 # the sandbox expands these; settings.bash sets those

load ../slurm/helpers
load "$PENTAD_BUILDDIR/tests/package/settings"

export STAGE SNIPPETS=$STAGE$DATADIR/pentad

# For scripts in a sandbox: enable_snippets FILE... copies them into a directory that plugstack.conf
# includes, with the staged paths, and with the sandbox's own arguments for pentad.so.
enable_snippets() {
    local conf=${SLURM_CONF%/*}/plugstack.conf arguments name
    arguments=$(sed -n 's|^optional .*/pentad\.so||p' "$conf")
    mkdir "$conf.d"
    for name; do
        sed "s|^optional |&$STAGE|; s|/pentad\.so\$|&$arguments|" "$SNIPPETS/$name" >"$conf.d/$name"
    done
    echo "include $conf.d/*.conf" >"$conf"
}
export -f enable_snippets

@test "installing puts nothing where Slurm looks" {
    diff <(find "$STAGE" -name '*.conf' -o -name 'plugstack*' | sort) \
        <(printf '%s\n' "$SNIPPETS"/{00-pentad,zz-pentad-apply}.conf)
}

@test "the first snippet alone enables the plugin" {
    in_sandbox <<<'enable_snippets 00-pentad.conf; srun -n2 --parallel-layout=tp=2 printenv PENTAD_TP_RANK'
    succeeded_quietly
    printed 0 1
}

@test "Slurm loads the snippets around pyxis's, whether or not that has a number" {
    unshare --user --map-root-user --mount mount -t tmpfs tmpfs . 2>/dev/null ||
        skip "this user may not make a mount namespace"
    # The stand-in hides the launcher from a later pentad.so, and overwrites MASTER_ADDR.
    in_sandbox <<'END'
sandbox=${SLURM_CONF%/*}
enable_snippets zz-pentad-apply.conf 00-pentad.conf
mkdir host
ln -s "$(command -v pentad)" host/pentad
ln -sf "$PWD/host/pentad" "$sandbox/pentad"
for name in pyxis.conf 10-pyxis.conf; do
    echo "required $PENTAD_BUILDDIR/tests/frameworks/.libs/container.so $PWD/host" \
        >"$sandbox/plugstack.conf.d/$name"
    srun -n1 --parallel-layout=dp=1 printenv MASTER_ADDR PYTORCH_VERSION | xargs
    rm "$sandbox/plugstack.conf.d/$name"
done
END
    succeeded_quietly
    printed '127.0.0.1 2.0' '127.0.0.1 2.0'
}
