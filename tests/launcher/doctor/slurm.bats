#!/usr/bin/env bats
# `pentad doctor` on Slurm's files, with the real srun. Only the last test needs daemons.
# shellcheck disable=SC2154 # bats sets status, output and stderr
# shellcheck disable=SC2016 # backquotes are part of the messages

load helpers

setup() {
    enter
    [[ $PENTAD_SANITIZERS == no ]] || skip "not for a build with sanitizers"
    # Copies, whose owner and modes do not depend on where the build is.
    mkdir bin etc lib
    install "$(command -v pentad)" bin
    install -m 644 "$PENTAD_BUILDDIR"/plugin/.libs/pentad{,-apply}.so lib
    OURS="optional $PWD/lib/pentad.so launcher=$PWD/bin/pentad"
    APPLY="optional $PWD/lib/pentad-apply.so"
    PYXIS="optional $PWD/lib/spank_pyxis.so"
    export SLURM_CONF=$PWD/etc/slurm.conf
    printf '%s\n' ClusterName=Test 'SlurmctldHost=localhost(127.0.0.1)' "SlurmUser=$UID" >etc/slurm.conf
    stack "$OURS"
}

stack() {
    printf '%s\n' "$@" >etc/plugstack.conf
}

# stand_in NAME SCRIPT: a program that comes first on PATH.
stand_in() {
    printf '#!/bin/bash\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
    PATH=$PWD/bin:$PATH
}

srun_has_option() {
    [[ $(srun --help) == *--parallel-layout=* ]]
}

@test "a sound installation passes, and srun really loads the plugin" {
    stack "$OURS" "$PYXIS" "$APPLY"
    doctor --skip node --strict
    [[ $(found '[^ ]*' sound) == 7 ]]
    says plugstack sound "$PWD/etc/plugstack.conf:1 enables"
    says plugin sound 'lists --parallel-layout'
    says order sound 'pentad.so, then pyxis, then pentad-apply.so'
    fact srun "$(srun -V | cut -d' ' -f2)"
}

@test "slurm.conf is sought where Slurm seeks it" {
    SLURM_CONF=$PWD/nowhere doctor
    only plugstack faulty "SLURM_CONF names*not there"
    says plugin unchecked 'cannot be read'
    unset SLURM_CONF
    doctor
    says plugstack unchecked 'no slurm.conf'
    for directory in root/run/slurm/conf root/etc/slurm; do
        mkdir -p "$directory"
        cp etc/* "$directory"
        doctor
        troubles 0
        says plugstack sound "$directory/plugstack.conf:1"
    done
}

@test "PlugStackConfig and PluginDir are followed, through Include, as srun follows them" {
    local slurms
    slurms=$(ldd "$(command -v srun)" | sed -n 's|.*=> \(.*\)/libslurmfull.*|\1|p')
    [[ $slurms ]] || skip "this srun does not tell where Slurm's plugins are"
    rm etc/plugstack.conf
    echo "optional pentad.so launcher=$PWD/bin/pentad" >etc/other
    printf '%s\n' '#PlugStackConfig=/no' 'INCLUDE %c.conf' >>etc/slurm.conf
    echo " plugstackconfig = \"$PWD/etc/other\" # here" >etc/test.conf
    if [[ ! -e $slurms/pentad.so ]]; then
        doctor
        only plugin faulty "etc/other:1: there is no pentad.so in Slurm's PluginDir"
        run ! srun_has_option
    fi
    echo "PluginDir=$PWD/lib/:$slurms" >>etc/test.conf
    doctor
    troubles 0
    says plugin sound loads
    srun_has_option
}

@test "a plugin that is not enabled, required, or enabled twice" {
    stack "# $OURS" "optional $PWD/lib/not-pentad.so"
    doctor
    only plugstack doubtful 'does not enable the plugin*add the line `optional /*/pentad.so`'
    says plugin unchecked 'not enabled'
    rm etc/plugstack.conf
    doctor
    only plugstack doubtful 'does not enable'
    stack "${OURS/optional/required}"
    doctor
    only plugstack doubtful ':1: pentad.so is `required`'
    stack "$OURS" '' "$OURS"
    doctor
    only plugstack faulty ':3: pentad.so is loaded again, after *plugstack.conf:1'
}

@test "lines that Slurm ignores or misreads are named" {
    for line in 'Optional x.so' optional include $'include x\r' $'optional x.so\r'; do
        stack "$OURS#node=nothing" $' \t' "$line"
        doctor
        only plugstack doubtful 'plugstack.conf:3: Slurm '
    done
    says plugstack doubtful dos2unix
}

@test "an include that loops, blocks or never ends is a fault" {
    stack "$OURS" 'include more'
    echo 'include ./plug*.conf' >etc/more
    doctor
    only plugstack faulty 'plugstack.conf is included in a loop | change *etc/more'
    rm etc/more
    mkfifo etc/more
    doctor
    only plugstack faulty 'is a pipe'
    stack "$OURS" 'include many/*'
    mkdir etc/many
    touch etc/many/{1..256}
    doctor
    only plugstack faulty 'more than 256 files'
    echo 'Include slurm.conf' >>etc/slurm.conf
    doctor
    only plugstack faulty 'slurm.conf is included in a loop'
}

@test "the order around pyxis is that of the included files' names" {
    stack 'include d/*.conf' 'include absent/*'
    mkdir -p etc/d/directory.conf
    ln -s /dev/null etc/d/masked.conf
    echo "$APPLY" >etc/d/zz.conf
    echo "$PYXIS" >etc/d/pyxis.conf
    echo "$OURS" | tee etc/d/pentad.conf >etc/d/pentad.conf.old
    doctor
    troubles 0
    mv etc/d/{zz,pentad-apply}.conf
    doctor
    only order faulty 'spank_pyxis.so*is loaded after*pentad-apply.so*overwrites RANK'
    stack "$PYXIS" "$OURS" "$APPLY"
    doctor
    only order faulty 'pentad.so*is loaded after*hides the launcher'
    stack "$OURS" "$PYXIS"
    doctor
    only order faulty 'nothing sets it again*pentad-apply.so'
    stack "$APPLY" "$OURS"
    doctor
    only order doubtful 'nothing to apply'
}

@test "wrong arguments are named, with their line" {
    for argument in colour=red exchange=mpi timeout=soon ports=9-1 launcher=pentad defaults=tp=x; do
        stack '' "${OURS% *} $argument"
        doctor
        only arguments faulty "plugstack.conf:2: *${argument%%=*}"
    done
}

@test "an argument that is overridden, and an interface that is not there" {
    stack "$OURS exchange=tcp interface=lo ports=7000-7999"
    doctor
    troubles 0
    fact policy 'exchange=tcp ports=7000-7999'
    stack "$OURS timeout=5 timeout=6"
    doctor
    only arguments doubtful 'timeout=5 has no effect'
    stack "$OURS interface=absent0"
    doctor
    only arguments doubtful 'absent0 is missing*lo'
    SLURMD_NODENAME=n1 doctor
    only arguments faulty 'absent0 is missing'
}

@test "node= and fabric= must parse" {
    cp "$PENTAD_SRCDIR/tests/topology/node/node.xml" n1.xml
    echo 'SwitchName=leaf Nodes=n[1-2]' >fabric.conf
    stack "$OURS node=$PWD/%n.xml fabric=$PWD/fabric.conf"
    SLURMD_NODENAME=n1 doctor
    troubles 0
    doctor
    troubles 0
    says arguments unchecked 'node= has no file'
    SLURMD_NODENAME=n2 doctor
    only arguments faulty 'node=*n2.xml'
    ln -s dgx-h100 n3.xml
    SLURMD_NODENAME=n3 doctor
    only arguments doubtful 'does not list this node'
    echo 'SwitchName=leaf Nodes=n[1-' >fabric.conf
    SLURMD_NODENAME=n1 doctor
    only arguments faulty 'fabric=*fabric.conf'
}

@test "files that others can change or cannot read are named" {
    for path in etc/plugstack.conf etc/slurm.conf lib/pentad.so lib bin/pentad; do
        chmod o+w "$path"
        doctor
        only permissions faulty "every user can write to */$path,*chmod go-w"
        chmod o-w "$path"
    done
    chmod 1777 lib
    chmod o-r lib/pentad.so
    doctor
    only permissions doubtful 'not every user can read*pentad.so'
    chmod o+r lib/pentad.so
    mkdir -m 777 'open $(door)'
    mv lib/pentad.so open*
    ln -s "$PWD"/open*/pentad.so lib
    doctor
    only permissions faulty 'door), and so can run code as root'
    # The fix works as it is printed.
    bash -c "$(jq -r '.findings[].fix // empty' <<<"$output" | cut -d'`' -f2)"
    doctor
    troubles 0
}

@test "root runs nothing that another user could have chosen" {
    ((UID == 0)) || skip "needs root"
    stand_in launcher "touch '$PWD/ran'; pentad --version"
    stack "${OURS% *} launcher=$PWD/bin/launcher"
    chown 12345 bin/launcher
    doctor
    only permissions doubtful 'user 12345 owns*launcher'
    says launcher unchecked 'root does not run the launcher'
    [[ ! -e ran ]]
    chown 0:12345 bin/launcher lib
    chmod g+w lib
    doctor
    only permissions doubtful 'group 12345 can write to */lib,'
    says plugin unchecked 'root does not run the plugins'
    says pmix unchecked 'root does not run the plugins'
    [[ -e ran ]]
}

@test "a plugin for another Slurm is named, and srun agrees that it does not load" {
    cp "$PENTAD_BUILDDIR/tests/launcher/doctor/.libs/old-plugin.so" lib/pentad.so
    doctor
    only plugin faulty 'pentad.so was built for Slurm 20.02, and srun is [2-9]?.??'
    run ! srun_has_option
    [[ $(srun -V 2>&1) == *'Incompatible Slurm plugin'* ]]
}

@test "slurmd's release counts as well as srun's" {
    stand_in slurmd 'echo slurm 19.05.8'
    doctor
    only plugin faulty 'and slurmd is 19.05.8'
    fact slurmd 19.05.8
}

@test "a plugin that is missing, broken, or another one" {
    stack "$OURS" "$APPLY"
    cp lib/pentad{-apply,}.so
    doctor
    only plugin faulty 'does not list --parallel-layout'
    cp "$PENTAD_BUILDDIR/tests/launcher/doctor/.libs/libnccl.so" lib/pentad.so
    doctor
    only plugin faulty 'it is no plugin for Slurm'
    echo >lib/pentad.so
    doctor
    only plugin faulty 'pentad.so does not load: '
    cp "$PENTAD_BUILDDIR/plugin/.libs/pentad.so" lib
    rm lib/pentad-apply.so
    doctor
    only plugin faulty ':2: there is no */pentad-apply.so'
    stack "$OURS" "required $PWD/lib/absent.so"
    doctor
    only plugin faulty '`srun --help` fails: *absent.so'
}

@test "the launcher must run, and be of this release" {
    stack "${OURS% *} launcher=$PWD/bin/launcher"
    doctor
    only launcher faulty '--version` fails: *No such file'
    stand_in launcher 'echo pentad 0.0.1'
    doctor
    only launcher doubtful "is pentad 0.0.1, and this is $(pentad --version)"
    stand_in launcher 'echo other 1.0'
    doctor
    only launcher faulty "is not pentad's: other 1.0"
}

@test "a program that hangs is ended, with its children" {
    stack "${OURS% *} launcher=$PWD/bin/launcher"
    mkfifo alive
    stand_in launcher "sleep 600 >'$PWD/alive' & wait"
    timeout 60 cat alive 3>&- &
    local reader=$!
    doctor --timeout 3 --skip node,plugin,pmix
    says launcher faulty 'no answer after 3 s'
    wait "$reader"
}

@test "exchange=pmix needs PMIx on both sides" {
    local verdict=doubtful
    if ldd bin/pentad | grep -q libpmix; then verdict=faulty; fi
    stack "$OURS exchange=pmix"
    doctor
    if [[ $verdict == doubtful ]]; then
        only pmix doubtful 'pentad was built without PMIx'
    elif srun --mpi=list 2>&1 | grep -q pmix_v; then
        says pmix sound 'both pentad and Slurm have PMIx'
    fi
    stand_in srun 'printf "srun: error: no pmix\nMPI plugin types are...\n\tnone\n\tpmi2\n"'
    doctor --skip plugin
    only pmix "$verdict" 'exchange=pmix, but*write exchange=auto'
    stack "$OURS"
    doctor --skip plugin
    says pmix sound 'Slurm has no PMIx, so the rendezvous is over TCP'
}

@test "the health check of the manual drains a sick node, and no other" {
    sed -n '/^#!\/bin\/bash/,/^```/p' "$PENTAD_SRCDIR/docs/doctor.md" | sed '$d; /^PATH=/d' >health
    mkdir -p root/n{1,2}/sys/bus/pci/devices root/n2/sys/bus/pci/devices/0000:10:00.0
    for pair in class=0x030200 vendor=0x10de device=0x2330; do
        echo "${pair#*=}" >"root/n2/sys/bus/pci/devices/0000:10:00.0/${pair%=*}"
    done
    sed -i 's|pentad doctor|& --root root/%n --skip slurm,nccl|' health
    run -0 --separate-stderr timeout 120 pentad sandbox --nodes 2:pretend -- bash -ec '
        ln -sf "$PWD"/{lib/pentad.so,bin/pentad} "${SLURM_CONF%/*}"
        SLURMD_NODENAME=n1 pentad doctor --skip node | grep -c ^ok
        for node in n1 n2; do SLURMD_NODENAME=$node bash health; done
        sinfo -h -N -o "%N %T %E"' </dev/null
    diff - <(echo "$output") <<'END'
6
n1 idle none
n2 drained pentad: 1 fault (driver): GPU at 0000:10:00.0 has no driver
END
}
