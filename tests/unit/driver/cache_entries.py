"""A key, and entries for it."""

import io
from dataclasses import asdict

from plugins.module_utils.concerns.driver import module_archive
from plugins.module_utils.concerns.driver.builds import Key
from tests.unit.driver_builders import AWS, VERSION

SOURCES = {"nvidia-dkms-580-open": f"{VERSION}-1ubuntu1"}
TYPED_KEY = Key("ubuntu 24.04", "x86_64", AWS, "6.8.0-1029.31", VERSION, "open", SOURCES, "")
KEY = asdict(TYPED_KEY)
NAME = module_archive.name_for(KEY)
MODULES = {"nvidia.ko": b"the driver" * 50, "nvidia-uvm.ko": b"unified memory"}


def entry(key=KEY, files=MODULES, dkms_name="nvidia", inputs="0" * 64):
    file = io.BytesIO()
    module_archive.write(file, key, dkms_name, inputs, files.items())
    return file.getvalue()
