"""Runs the module, and adds what it did to the run's list."""

from ..module_utils.base.actions import NODE, REBOOT_DUE
from ..plugin_utils.recording import RecordingAction


class ActionModule(RecordingAction):
    takes_unapplied = True
    outdates = ((REBOOT_DUE, NODE),)
