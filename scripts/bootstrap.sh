#!/usr/bin/env bash
# Provisions the machine that it runs on with gpunode.core, and waits for its GPUs. See docs/guides/bootstrap.md.
# shellcheck disable=SC2317,SC2329  # the traps call it
set -euo pipefail

readonly READY=0 FAILED=2 COULD_NOT_RUN=3 NO_GPU=4 REBOOT_DUE=5 REBOOTING=6
readonly STATUS_FILE=/var/lib/gpunode/bootstrap.json LOCK=/run/gpunode-bootstrap.lock
readonly REBOOT_WAITS=/run/gpunode/reboot-waits
readonly UNIT=gpunode-bootstrap.service
readonly UNIT_FILE=/etc/systemd/system/$UNIT UNIT_LINK=/etc/systemd/system/multi-user.target.wants/$UNIT
readonly PYTHONS=(python3 python3.13 python3.12 python3.11)
readonly YAML_ESCAPES='s/[\\"]/\\&/g; s/\n/\\n/g; s/\r/\\r/g'

# cloud-init gives its scripts little of an environment.
export PATH="${PATH:-}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" HOME="${HOME:-/root}" LC_ALL=C.UTF-8

collection="" sha256="" timeout=600 may_reboot=false gpu_optional=false bake=false resumed=false
variables=()
home=/var/lib/gpunode/bootstrap
outcome=could_not_run

usage() {
    cat <<'USAGE'
Usage: bootstrap.sh [OPTION]...
  --collection SOURCE  gpunode.core's tarball or directory: a path, https://... or s3://...
                       By default, the collection that this script lies in
  --sha256 SUM         The tarball's checksum, required for a download
  --vars FILE          The collection's variables, in YAML or JSON. May be repeated
  -e NAME=VALUE        One variable. May be repeated
  --reboot             Reboot once if that is due, and finish afterwards
  --timeout SECONDS    How long to wait for usable GPUs (600)
  --gpu-optional       Exit 0 on a machine that has no NVIDIA GPU
  --bake               Bake and seal this machine as an image, instead
Exit status: 0 ready, 2 failed, 3 could not run, 4 no GPU, 5 a reboot is due, 6 rebooting.
USAGE
}

say() { echo "gpunode bootstrap: $*" >&2; }

refuse() {
    say "$*"
    exit $COULD_NOT_RUN
}

# finish OUTCOME STATUS MESSAGE
finish() {
    outcome=$1
    say "$3"
    exit "$2"
}

record() {
    printf '{"schema": 1, "status": "%s", "exit_status": %s}\n' "$1" "$2" >"$STATUS_FILE.new"
    mv "$STATUS_FILE.new" "$STATUS_FILE"
}

# Whatever ends the script, the status on disk and the exit status agree, and neither is a tool's own.
on_exit() {
    local status=$?
    case $outcome in
    could_not_run) status=$COULD_NOT_RUN ;;
    failed | interrupted) status=$FAILED ;;
    esac
    if $bake; then
        rm -rf "$home"
    else
        record "$outcome" "$status"
        # A resumed run that a shutdown cut short is tried again at the next boot.
        if ! [[ $outcome = rebooting || ($outcome = interrupted && $resumed = true) ]]; then
            rm -rf "$UNIT_LINK" "$UNIT_FILE" "$home/variables"
        fi
    fi
    exit "$status"
}

parse() {
    while (($#)); do
        [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
        case $1 in
        --collection | --sha256 | --vars | -e | --timeout) (($# > 1)) || refuse "$1 needs a value." ;;&
        --collection) collection=$2 && shift ;;
        --sha256) sha256=${2,,} && shift ;;
        --timeout) timeout=$2 && shift ;;
        --vars)
            [[ -f $2 ]] || refuse "--vars names $2, which is not a file."
            variables+=("@$2") && shift
            ;;
        -e)
            [[ $2 =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] || refuse "-e takes NAME=VALUE."
            variables+=("$2") && shift
            ;;
        --reboot) may_reboot=true ;;
        --gpu-optional) gpu_optional=true ;;
        --bake) bake=true ;;
        --resume) resumed=true ;;
        -h | --help) usage && exit ;;
        *) refuse "$1 is not an option. See --help." ;;
        esac
        shift
    done
}

check_options() {
    if ! [[ $timeout =~ ^[0-9]{1,5}$ ]] || ((10#$timeout > 86400)); then
        refuse "--timeout takes 0 to 86400 seconds."
    fi
    [[ $sha256 =~ ^([0-9a-f]{64})?$ ]] || refuse "--sha256 takes 64 hex digits."
    if $bake && $may_reboot; then refuse "A bake needs no reboot: leave out --reboot."; fi
    if $resumed; then return; fi
    collection=${collection:-$(dirname "$(readlink -f "$0")")/..}
    case $collection in
    https://* | s3://*) [[ $sha256 ]] || refuse "A download needs --sha256." ;;
    *://*) refuse "--collection takes a path, https://... or s3://..." ;;
    *)
        [[ -f $collection || -f $collection/playbooks/provision.yml ]] ||
            refuse "gpunode.core is not at $collection. Name its tarball with --collection."
        [[ -f $collection || ! $sha256 ]] || refuse "--sha256 is for a tarball, and $collection is a directory."
        ;;
    esac
}

has_gpu() {
    local device
    for device in /sys/bus/pci/devices/*; do
        if grep -qs 0x10de "$device/vendor" && grep -qs '^0x03' "$device/class"; then return; fi
    done
    return 1
}

# Each becomes a file that only root reads, for this run and for the one after a reboot.
save_variables() {
    local each file count=100
    rm -rf "$home/variables"
    mkdir "$home/variables"
    for each in "${variables[@]}"; do
        file=$home/variables/$((count++)).yml
        if [[ $each = @* ]]; then
            cp "${each#@}" "$file"
        else
            printf '%s: !unsafe "%s"\n' "${each%%=*}" "$(printf %s "${each#*=}" | sed -z "$YAML_ESCAPES")" >"$file"
        fi
    done
}

fetch_collection() {
    local tarball=$home/collection.tar.gz
    case $collection in
    https://*) curl --fail --silent --show-error --location --retry 5 --max-time 600 --output "$tarball" "$collection" ;;
    s3://*) timeout 600 aws s3 cp --only-show-errors "$collection" "$tarball" ;;
    *) if [[ -d $collection ]]; then return; else cp "$collection" "$tarball"; fi ;;
    esac || refuse "The collection could not be fetched."
    collection=$tarball
    [[ ! $sha256 || $(sha256sum <"$tarball") = "$sha256 "* ]] || refuse "The collection's tarball has another checksum."
}

# adopt_ansible DIRECTORY: links it as $home/bin, and says whether its Ansible is new enough.
# It stays off PATH, where Ansible would take a venv's Python for the machine's own.
adopt_ansible() {
    ln -sfn "$1" "$home/bin"
    [[ $("$home/bin/ansible-playbook" --version 2>&1 | cat) =~ \[core\ ([0-9]+)\.([0-9]+) ]] &&
        ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 216))
}

controller_python() {
    local python
    for python in "${PYTHONS[@]}"; do
        if $python -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

install_python() {
    if command -v apt-get >/dev/null; then
        # A first boot's own updates may hold the lists' lock, for which apt does not wait.
        for _ in {1..30}; do apt-get update -qq && break; sleep 10; done
        DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
            apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=600 python3-venv
    else
        dnf --assumeyes --quiet install python3.12 || dnf --assumeyes --quiet install python3.11
    fi
}

provide_ansible() {
    local python installed
    if installed=$(command -v ansible-playbook) && adopt_ansible "${installed%/*}"; then return; fi
    if adopt_ansible "$home/venv/bin"; then return; fi
    say "installing ansible-core in $home/venv"
    controller_python >/dev/null || install_python || true
    python=$(controller_python) || refuse "Ansible needs Python 3.10 or later with venv, and none could be installed."
    $python -m venv --clear "$home/venv"
    "$home/venv/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check 'ansible-core>=2.16' tomlkit ||
        refuse "pip could not install ansible-core. For a mirror, set PIP_INDEX_URL."
}

# Through a pipe, since Ansible refuses the non-blocking output that some callers give it.
play() {
    local file arguments=()
    for file in "$home"/variables/*.yml; do [[ ! -e $file ]] || arguments+=(--extra-vars "@$file"); done
    ANSIBLE_PIPELINING=true ANSIBLE_DISPLAY_SKIPPED_HOSTS=false ANSIBLE_CALLBACK_RESULT_FORMAT=yaml \
        "$home/bin/ansible-playbook" "gpunode.core.$1" --inventory localhost, --connection local "${arguments[@]}" \
        --extra-vars "{gpunode_hosts: localhost, gpunode_mode: $2, gpunode_reboot: false, ansible_become: false}" \
        2>&1 9>&- | cat
}

reboot_and_resume() {
    cp "$ANSIBLE_COLLECTIONS_PATH/ansible_collections/gpunode/core/scripts/bootstrap.sh" "$home/resume.sh"
    # Not a oneshot: multi-user.target would wait for it, and it waits for cloud-init, which follows that target.
    cat >"$UNIT_FILE" <<UNIT
# Managed by gpunode.core
[Unit]
Description=Finish gpunode's bootstrap after its reboot
Wants=network-online.target
After=network-online.target
ConditionPathExists=$home/resume.sh

[Service]
ExecStart=/bin/bash $home/resume.sh --resume --timeout $timeout
UNIT
    mkdir -p "${UNIT_LINK%/*}"
    ln -sf "$UNIT_FILE" "$UNIT_LINK"
    # The rest of the user data runs first: cloud-init would not come back to it.
    systemd-run --quiet --on-active=3 --timer-property=AccuracySec=1 --property=After=cloud-final.service systemctl reboot
    finish rebooting $REBOOTING "Rebooting. $UNIT then finishes, and writes the result to $STATUS_FILE."
}

provision() {
    local report reason
    play provision live || finish failed $FAILED "Provisioning failed. The cause is above."
    # 1 and 2 are its verdicts, which a due reboot may cause.
    report=$(gpunode doctor) || (($? <= 2)) || finish failed $FAILED "The doctor cannot say whether a reboot is due."
    reason=$(sed -n 's/^Reboot: *DUE: //p' <<<"$report")
    if [[ $reason ]]; then
        if $resumed; then finish failed $FAILED "A reboot is still due after one: $reason."; fi
        if [[ -s $REBOOT_WAITS ]]; then
            finish reboot_due $REBOOT_DUE "A reboot is due: $reason. It waits, since $(<"$REBOOT_WAITS")."
        fi
        $may_reboot || finish reboot_due $REBOOT_DUE "A reboot is due: $reason. With --reboot, this script would do it."
        reboot_and_resume
    fi
    gpunode wait --timeout "$timeout" || finish failed $FAILED "The GPUs are not usable."
    finish ready $READY "Ready."
}

main() {
    parse "$@"
    check_options
    ((EUID == 0)) || refuse "Run this as root."
    exec </dev/null 9>"$LOCK"
    flock --nonblock 9 || refuse "Another bootstrap is running."
    umask 022
    if $bake; then home=$(mktemp -d /var/tmp/gpunode-bake.XXXXXX); else install -d -m 700 "$home"; fi
    trap on_exit EXIT
    trap 'finish interrupted $FAILED "Interrupted."' TERM INT HUP
    $bake || record running null
    export ANSIBLE_COLLECTIONS_PATH=$home/collections ANSIBLE_HOME=$home/ansible ANSIBLE_REMOTE_TMP=$home/tmp

    if ! $bake && ! has_gpu; then
        if $gpu_optional; then finish no_gpu $READY "There is no NVIDIA GPU, and so nothing to do."; fi
        finish no_gpu $NO_GPU "There is no NVIDIA GPU on the PCI bus. If that may be so, pass --gpu-optional."
    fi
    if ! $resumed; then
        save_variables
        fetch_collection
        provide_ansible
        "$home/bin/ansible-galaxy" collection install --force "$collection" 2>&1 | cat ||
            refuse "The collection did not install."
    fi
    outcome=failed
    if ! $bake; then provision; fi
    play bake image || finish failed $FAILED "The bake failed. The cause is above."
    finish baked $READY "Baked and sealed. Take the snapshot before this machine boots again."
}

main "$@"
