from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.mig import change, names, probe
from plugins.module_utils.concerns.mig.state import Instance, Profile
from plugins.module_utils.system.gpus.probe import smi
from tests.unit.builders import CHECKOUT

CAPTURE = CHECKOUT.parent / "shared/data/nvidia-smi/text/h100-mig__590.48.01.txt"


def planned(devices, offered):
    try:
        return change.place(devices, offered)
    except NodeError:
        return None


def is_valid(choice, offered):
    places = [place for profile, start in choice for place in range(start, start + profile.size)]
    return (
        len(places) == len(set(places))
        and all(start in profile.starts for profile, start in choice)
        and all(count <= profile.most for profile, count in Counter(profile for profile, _ in choice).items())
        and sum(int(profile.name[0]) for profile, _ in choice) <= max(int(each.name[0]) for each in offered)
    )


@st.composite
def requests(draw):
    """Any geometry at all, and up to five instances for it."""
    offered = [Profile("7g.99gb", 0, 1, (0,), 12)]
    for number in range(1, draw(st.integers(2, 5))):
        starts = tuple(draw(st.lists(st.integers(0, 9), min_size=1, max_size=4, unique=True)))
        name = f"{draw(st.integers(1, 3))}g.{number}gb"
        offered.append(Profile(name, number, draw(st.integers(1, 4)), starts, draw(st.integers(1, 3))))
    return offered, draw(st.lists(st.sampled_from(offered[1:]), min_size=1, max_size=5))


@settings(max_examples=300)
@given(requests())
def test_a_placement_is_found_exactly_when_brute_force_finds_one(request):
    offered, wanted = request
    found = planned(Counter(each.name for each in wanted), offered)
    every = product(*([(profile, start) for start in profile.starts] for profile in wanted))
    assert (found is not None) == any(is_valid(choice, offered) for choice in every)
    if found:
        assert is_valid([(offered[each.profile_id], each.start) for each in found], offered)
        assert Counter(each.profile for each in found) == Counter(each.name for each in wanted)


def free_starts(there, profile):
    """NVIDIA's MIG user guide, for A100: memory slices are not shared, and there is one set of media engines."""
    taken = {place for each, start in there for place in range(start, start + each.size)}
    if profile.name.endswith("+me") and any(each == profile for each, _ in there):
        return []
    return [start for start in profile.starts if taken.isdisjoint(range(start, start + profile.size))]


def test_on_a100_the_planner_accepts_just_what_fits_and_nvidia_smi_creates_it(a100):
    a100.cut({"devices": {}})
    offered = probe.parse_profiles(a100.smi("mig -lgip").out, a100.smi("mig -lgipp").out)[1]
    assert tuple(replace(each, engines=()) for each in offered) == change.known_profiles("20b0")
    reached, pending = set(), [frozenset()]
    while pending:
        state = pending.pop()
        if state not in reached:
            reached.add(state)
            pending += [state | {(each, start)} for each in offered for start in free_starts(state, each)]
    possible = {tuple(sorted(each.id for each, _ in state)) for state in reached}
    for wanted in (each for count in range(9) for each in combinations_with_replacement(offered, count)):
        found = planned(Counter(each.name for each in wanted), offered)
        assert (found is not None) == (tuple(sorted(each.id for each in wanted)) in possible)
        if found:
            assert a100.smi(f"mig -i 0 -cgi {','.join(f'{each.profile_id}:{each.start}' for each in found)}").ok
            assert a100.smi("mig -i 0 -dgi").ok
    assert len(possible) > 100


@given(st.integers(2, 4).flatmap(lambda g: st.tuples(st.just(g), st.lists(st.integers(1, g), min_size=1, max_size=5))))
def test_compute_instances_take_the_fewest_gpu_instances(request):
    size, parts = request
    groups = names.grouped(Counter(names.joined(part, f"{size}g.9gb") for part in parts))
    assert sorted(part for _, held in groups for part in held) == sorted(parts)
    assert all(sum(held) <= size for _, held in groups)
    for fewer in product(range(len(groups) - 1), repeat=len(parts)):
        assert any(sum(part for part, at in zip(parts, fewer) if at == each) > size for each in fewer)


def table(*rows):
    return "".join(f"| {row} |\n" for row in rows)


def test_a_gpu_with_twelve_places_and_shared_media_engines():
    listed = table(
        "  3  MIG 1g.24gb         14     0/4        23.62      No     46     1     1  ",
        "                                                              1     1     0  ",
        "  3  MIG 1g.24gb+me.all  65     1/1        23.62      No     46     4     4  ",
        "                                                              1     4     1  ",
        "  3  MIG 1g.24gb-me      67     4/4        23.62      No     46     0     0  ",
        "                                                              1     0     0  ",
        "  3  MIG 4g.96gb          0     1/1        95.00      No     188    4     4  ",
        "                                                              4     4     1  ",
    )
    places = "".join(f"GPU  3 Profile ID {number} Placements: {{0,3,6,9}}:3\n" for number in (14, 65, 67))
    offered = probe.parse_profiles(listed, f"{places}GPU  3 Profile ID  0 Placement : {{0}}:12\n")[3]
    found = change.place({"1g.24gb+me.all": 1, "1g.24gb-me": 3}, offered)
    assert [(each.profile_id, each.start) for each in found] == [(65, 0), (67, 3), (67, 6), (67, 9)]
    with pytest.raises(NodeError, match="too few media engines"):
        change.place({"1g.24gb+me.all": 1, "1g.24gb": 1}, offered)
    with pytest.raises(NodeError, match="takes 5 compute slices, and it has 4"):
        change.place({"1g.24gb-me": 4, "1g.24gb": 1}, offered)


def test_instances_in_the_narrow_tables_of_older_drivers():
    gpu_instances = table(
        " 10  MIG 3g.20gb       9        1          4:4    ", " 10  MIG 1g.5gb+me    20       13          0:1    "
    )
    compute = table(
        " 10      1       MIG 1c.3g.20gb       0         0    ", " 10      1       MIG 2c.3g.20gb       1         1    "
    )
    assert probe.parse_instances(gpu_instances, compute) == {
        10: (Instance("3g.20gb", 9, 4, (2, 1), 1), Instance("1g.5gb+me", 20, 0, (), 13))
    }


@pytest.mark.skipif(not CAPTURE.exists(), reason=f"{CAPTURE} is not there")
def test_the_devices_of_a_real_h100():
    assert [name for name, _ in smi.listed_mig_devices(CAPTURE.read_text()).values()] == [
        "3g.40gb",
        "2g.20gb",
        *["1g.10gb"] * 2,
    ]
