"""Which kernel boots next under the grub.cfg of RHEL, Rocky and Alma, by the rules of rhboot/grub2."""

import pytest

from plugins.module_utils.concerns.next_boot.concern import NextBootConcern
from plugins.module_utils.system.kernels.probe import bootloader, kernels
from plugins.module_utils.system.probe import BOOT_CHOICE, Context, in_doubt
from tests.unit.builders import CHECKOUT

CONFIG = (CHECKOUT / "tests/lab/replicas/grub.cfg").read_text()
OLD, NEW = "5.14.0-570.17.1.el9_6.x86_64", "5.14.0-570.58.1.el9_6.x86_64"
MACHINE = "5f0c"
RESCUE = f"0-rescue-{MACHINE}"
ESP = "/boot/efi/EFI/rocky"
PINNED = f"menuentry 'Known good' --id good {{\n  linux /vmlinuz-{OLD} ro\n}}\n"


def add_entry(image, release, name=""):
    text = f"title Rocky ({release})\nversion {release}\nlinux /vmlinuz-{release}\noptions $kernelopts $tuned_params\n"
    image.put(f"/boot/loader/entries/{name or f'{MACHINE}-{release}'}.conf", text)


def install(image, *releases, machine=MACHINE):
    for release in releases:
        image.kernel(release)
        image.put(f"/boot/vmlinuz-{release}", f"kernel {release}")
        add_entry(image, release, f"{machine}-{release}")


def add_rescue(image, release):
    image.put(f"/boot/vmlinuz-{RESCUE}", f"kernel {release}")
    add_entry(image, RESCUE, f"{MACHINE}-0-rescue")


def configure(image, *variables, directory="/boot/grub2", config=CONFIG):
    image.put(f"{directory}/grub.cfg", config)
    image.put(f"{directory}/grubenv", "\n".join(("# GRUB Environment Block", *variables, "")).ljust(1024, "#"))


@pytest.mark.parametrize(
    ("saved", "more", "expected"),
    [
        (NEW, "", NEW),
        (OLD, "", OLD),
        (NEW, "boot_success=0", NEW),
        (NEW, "boot_success=0 boot_counter=2", NEW),
        (NEW, "boot_success=1 boot_counter=0", NEW),
        (NEW, "boot_success=0 boot_counter=0", OLD),
        (NEW, "boot_success=0 boot_counter=-1", OLD),
        (NEW, f"next_entry={MACHINE}-{OLD}", OLD),
        ("a removed kernel", "", NEW),
    ],
)
def test_the_saved_entry_boots_until_a_boot_counter_runs_out(image, saved, more, expected):
    install(image, OLD, NEW)
    add_rescue(image, OLD)
    configure(image, f"saved_entry={MACHINE}-{saved}", *more.split())
    assert kernels.probe(image).boot == expected


@pytest.mark.parametrize("saved", [NEW, "0-rescue"])
def test_a_rescue_entry_is_no_missing_kernel(image, saved):
    install(image, NEW)
    add_rescue(image, NEW)
    configure(image, f"saved_entry={MACHINE}-{saved}")
    assert bootloader.default_entry(image).release == NEW


def test_a_rescue_entry_whose_kernel_was_removed_has_no_modules(image):
    install(image, NEW)
    add_rescue(image, OLD)
    configure(image, f"saved_entry={MACHINE}-0-rescue")
    assert bootloader.default_entry(image).release == RESCUE


@pytest.mark.parametrize(
    ("addition", "expected"),
    [
        ("set default=1", OLD),
        ("default=1", OLD),
        ("set default=1 # for now", OLD),
        ("# set default=1", NEW),
        ('if [ "${maintenance}" = 1 ]; then set default=1; fi', NEW),
        ('if [ "${maintenance}" != 1 ]; then set default=1; fi', OLD),
        ("if keystatus --shift; then\n set default=1\nfi", NEW),
        ("function other {\n set default=1\n}", NEW),
        ("function other { set default=1; }", NEW),
        ("menuentry 'Other' {\n set default=1\n}", NEW),
        (f"{PINNED}set default=good", OLD),
    ],
)
@pytest.mark.parametrize("file", ["grub.cfg", "custom.cfg"])
def test_a_later_assignment_counts_where_grub_reaches_it(image, file, addition, expected):
    install(image, OLD, NEW)
    configure(image, f"saved_entry={MACHINE}-{NEW}")
    image.put(f"/boot/grub2/{file}", image.read(f"/boot/grub2/{file}") + addition + "\n")
    assert kernels.probe(image).boot == expected


def test_a_point_release_is_newer_than_its_base(image):
    base, update = "5.14.0-503.el9.x86_64", "5.14.0-503.2.1.el9_5.x86_64"
    install(image, base, update)
    configure(image)
    assert kernels.probe(image).boot == update


@pytest.mark.parametrize(("platform", "expected"), [("el9", OLD), ("el8", NEW)])
def test_from_el_9_entries_are_in_the_order_of_their_file_names(image, platform, expected):
    """A clone has another machine id than its image had."""
    image.put("/etc/os-release", f'PLATFORM_ID="platform:{platform}"\n')
    install(image, OLD, machine="9f0c")
    install(image, NEW, machine="1f0c")
    configure(image)
    assert kernels.probe(image).boot == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ((), ("nouveau.modeset=0",)),
        (("kernelopts=ro rd.driver.blacklist=nouveau",), ("rd.driver.blacklist=nouveau",)),
        (("tuned_params=module_blacklist=nvidia",), ("nouveau.modeset=0", "module_blacklist=nvidia")),
    ],
)
def test_an_entrys_options_take_grubs_variables(image, variables, expected):
    install(image, NEW)
    configure(image, *variables, config=CONFIG.replace("console=ttyS0", "nouveau.modeset=0"))
    assert bootloader.default_entry(image).options == expected


def test_el_8_has_its_configuration_on_the_efi_partition(image):
    install(image, OLD, NEW)
    configure(image, f"saved_entry={MACHINE}-{OLD}", directory=ESP)
    assert kernels.probe(image).boot == OLD


@pytest.mark.parametrize(("uefi", "expected"), [(True, OLD), (False, NEW)])
def test_an_el_8_disk_for_both_firmwares_follows_the_one_that_booted(image, uefi, expected):
    image.put("/etc/os-release", 'ID="rocky"\nPLATFORM_ID="platform:el8"\n')
    install(image, OLD, NEW)
    configure(image, f"saved_entry={MACHINE}-{NEW}")
    configure(image, f"saved_entry={MACHINE}-{NEW}", directory="/boot/efi/EFI/centos")  # from before a migration
    configure(image, f"saved_entry={MACHINE}-{OLD}", directory=ESP)
    if uefi:
        image.make_directory("/sys/firmware/efi")
    assert kernels.probe(image).boot == expected


def test_from_el_9_the_efi_partition_only_points_at_the_configuration(image):
    image.make_directory("/sys/firmware/efi")
    install(image, OLD, NEW)
    configure(image, f"saved_entry={MACHINE}-{OLD}")
    image.put(f"{ESP}/grub.cfg", "set prefix=($dev)/grub2\nconfigfile $prefix/grub.cfg\n")
    assert kernels.probe(image).boot == OLD


def test_a_closed_efi_partition_puts_only_the_choice_in_doubt():
    assert in_doubt("kernels", "/boot/efi/EFI") == (BOOT_CHOICE,)
    (probe,) = NextBootConcern().probes(Context(None))
    assert in_doubt("next_boot", f"{ESP}/grub.cfg", probe.if_denied) == ("next_boot.entry",)


def test_a_condition_of_any_length_is_followed():
    condition = "a = a -a a = b -o " * 2000 + "b = b"
    assert bootloader.variables_after(f"if [ {condition} ]; then set default=1; fi", {}) == {"default": "1"}
