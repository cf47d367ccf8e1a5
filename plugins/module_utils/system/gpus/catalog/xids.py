"""Xids, with what to do about each. The actions follow the immediate actions of NVIDIA's Xid catalog (October 2025).

It has no action for 166 to 170 and 173 to 176. Theirs follow from their names in the driver's nverror.h (595.45.04).
"""

from dataclasses import replace

from ....base.frozen import frozen

NOTHING = "nothing to do"
RESTART_JOB = "restart the job"
WATCH = "report it if it recurs"
RESET = "reset the GPU"
REBOOT = "reboot"
SERVICE = "have the hardware checked"
GRAVE = (RESET, REBOOT, SERVICE)

OFF_THE_BUS, RECOVERY_ACTION = 79, 154
GSP = (119, 120)
# These also come while a GPU fails to start, so they do not show that it ever ran.
AT_START = (*GSP, 54, 62, 140, 143, 175, RECOVERY_ACTION)
# Their message says whether they are fatal.
NVLINK_5 = range(144, 151)
# NVSwitch's messages about heat and about its own processor name no severity. The last three are of optical modules.
SWITCH_TOO_HOT = (10004, 10005, 10006, 28001, 28003, 28005)
SWITCH_HALTED = 26006
# The number does not tell: a shutdown for heat is 10006, or 10004 like a mere slowdown.
SWITCH_SHUTS_DOWN = "OVERT Threshold"


@frozen
class Xid:
    meaning: str
    action: str


_TABLE = {
    NOTHING: {
        "firmware error": (37, 38),
        "a job's channel was stopped": (43,),
        "fault in a context switch": (44,),
        "clean-up after a killed job or another error": (45,),
        "memory was marked for remapping": (63,),
        "illegal access by the driver": (66, 67),
        "the infoROM's wear limit was passed": (93,),
        "test message": (106, 107),
        "corrected error on the link to the CPU": (121,),
        "a job's illegal access over NVLink": (137,),
        "error on CUDA's fast path": (141,),
        "deep learning accelerator error": (152, 153),
        "a memory channel was marked for repair": (160,),
        "power smoothing went on or off": (162, 163),
    },
    RESTART_JOB: {
        "a job stalled the GPU": (8,),
        "a job was ended after its channel was reset": (174,),
        "bad command stream": (11, 25, 32, 80),
        "a job raised an exception": (13, 69),
        "a job used a bad address": (31,),
        "copy engine error": (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136)),
        "video or image engine error": (60, 68, 82, 83, 84, 86, 88, 89, *range(96, 106), 139),
    },
    WATCH: {
        "a vGPU could not start": (78,),
        # NVIDIA asks for no more than a job's restart, but these four tell of hardware that is wearing out.
        "many corrected memory errors": (92,),
        "a memory error that hit one job": (94,),
        "no spare was left for a repair": (157, 161),
        # NVIDIA's catalog asks for a reset, and its device plugin takes this for a job's fault.
        "a context switch timed out": (109,),
        "video encoder error": (142,),
        "error on the link to the CPU": (159,),
        "the power smoothing circuit is wearing out": (164, 165),
        "error on an encrypted NVLink": (166, 170),
        "the GPU has less memory than it should": (168,),
        "many corrected PCIe errors": (176,),
    },
    RESET: {
        "the GPU stopped processing": (46,),
        "uncorrectable memory error": (48, 140, 171, 172),
        "a microcontroller halted": (62,),
        "memory could not be remapped": (64,),
        "NVLink error": (74, *NVLINK_5, 155),
        "a memory error that hit every job": (95,),
        "security fault": (110,),
        "the GSP firmware hung or failed": GSP,
        "a link could not be trained": (136,),
        "the GPU could not initialise": (143,),
        "the driver asks for recovery": (RECOVERY_ACTION,),
        "a part of the GPU was retired": (156,),
        "fatal time-out": (158,),
        "fatal PCIe time-out": (167,),
        "the security processor halted": (169,),
        "the link to the CPU failed": (173,),
        # The driver gives this in the place of 119 when it finds the memory at fault.
        "error in the memory system": (175,),
    },
    REBOOT: {"the GPU fell off the bus": (OFF_THE_BUS,), "key rotation failed": (151,)},
    SERVICE: {"a power cable is not connected": (54,)},
}
XIDS = {
    code: Xid(meaning, action) for action, rows in _TABLE.items() for meaning, codes in rows.items() for code in codes
}
UNKNOWN = Xid("no action is known for it", WATCH)


def meaning(code: int, message: str) -> Xid:
    """For some Xids, the message decides the action."""
    known = XIDS.get(code, UNKNOWN)
    if code in NVLINK_5 and "Nonfatal" in message:
        return replace(known, action=NOTHING)  # Xid 154 follows when it matters
    if code == RECOVERY_ACTION:
        wanted = message.rpartition(" to 0x")[2]
        if "(None)" in wanted:
            return Xid("the driver asks for no more recovery", NOTHING)
        return replace(known, action=REBOOT) if "Reboot" in wanted else known
    return known
