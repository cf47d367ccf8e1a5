"""The ports' checks, on sysfs trees."""

import shutil

import pytest

from plugins.module_utils.base.check import declared_in
from plugins.module_utils.concerns.ports import catalog, checks
from plugins.module_utils.concerns.ports.summary import summary_line
from tests.lab.node import adapters
from tests.lab.node.adapters import put
from tests.unit.fleets import with_h100s
from tests.unit.ports.nodes import read, unpack_capture

DOWN = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}
HOUR = 3600


def faults(state):
    found = (each(state) for each in declared_in(checks))
    return {each.id: "\n".join(each.evidence) for each in found if each.status in ("warn", "fail")}


def spare_card(root, index, function=0, board="MT_0000000838"):
    address = f"0000:f{index}:00.{function}"
    card = adapters.add_function(root, root / adapters.TREE / "pci0000:f0", address, "15b3", "1021", "020700")
    port = adapters.add_device(root, card, f"mlx5_2{index}{function}")
    put(port.parents[1], board_id=board)
    return port


def test_the_real_h100_node_raises_no_alarm_with_its_old_errors(tmp_path):
    unpack_capture(tmp_path)
    first, later = read(tmp_path), read(tmp_path, 5000)
    assert faults(first) == faults(later) == {}
    assert (checks.link_errors(first).status, checks.link_errors(later).status) == ("skip", "pass")
    assert summary_line(later) == "8 x InfiniBand at 400 Gb/s, 1 x RoCE at 200 Gb/s"


def test_a_port_of_the_real_node_goes_down(tmp_path):
    put(unpack_capture(tmp_path) / "mlx5_6/ports/1", **DOWN)
    assert faults(read(tmp_path)) == {
        "rdma.port_down": "mlx5_6:1 is DOWN, Polling, and has carried traffic since the boot"
    }


@pytest.mark.parametrize(
    ("rails", "down", "is_fault"),
    [
        (8, 1, True),
        (8, 3, True),
        (4, 1, True),
        (8, 4, False),
        (8, 6, False),
        (8, 7, False),
        (8, 8, False),
        (2, 1, False),
    ],
)
def test_a_dead_card_is_told_from_a_node_that_is_cabled_in_part(tmp_path, rails, down, is_fault):
    for port in adapters.add_node(tmp_path, rails)[:down]:
        put(port, **DOWN)
    found = faults(read(tmp_path))
    assert list(found) == (["rdma.port_down"] if is_fault else [])
    assert not is_fault or found["rdma.port_down"].count("is DOWN") == down


@pytest.mark.parametrize("rails", [8, 4])
@pytest.mark.parametrize("board", ["MT_0000000838", "MT_0000000834"])
def test_unused_ports_may_be_down(tmp_path, rails, board):
    adapters.add_node(tmp_path, rails)
    spare_card(tmp_path, 1, board=board)
    put(spare_card(tmp_path, 1, function=1, board=board), **DOWN)
    put(spare_card(tmp_path, 2, board="MT_0000000834"), **DOWN)
    assert faults(read(tmp_path)) == {}


def test_an_adapter_has_left_the_bus(tmp_path):
    adapters.add_node(tmp_path)
    (tmp_path / "sys/class/infiniband/mlx5_3").unlink()
    assert faults(read(tmp_path)) == {}  # a pod may have it
    (tmp_path / "sys/bus/pci/devices/0000:5f:00.0").unlink()
    assert list(faults(read(tmp_path))) == ["rdma.adapter_missing"]


def test_a_link_without_a_subnet_manager(tmp_path):
    put(adapters.add_node(tmp_path)[2], state="2: INIT")
    assert faults(read(tmp_path)) == {"rdma.no_subnet_manager": "mlx5_2:1 (0000:45:00.0) is INIT"}


@pytest.mark.parametrize(
    ("rates", "slow"),
    [
        (["200 Gb/sec (2X NDR)"], 1),
        (["200 Gb/sec (4X HDR)", "100 Gb/sec (1X NDR)"], 2),
        (["200 Gb/sec (2X NDR)"] * 8, 0),  # split cables
        (["100 Gb/sec (2X HDR)"] * 8, 0),
        (["10 Gb/sec (4X SDR)"] * 8, 8),
        (["2.5 Gb/sec (1X SDR)"] * 8, 8),
        (["25 Gb/sec (1X EDR)"] * 8, 8),
    ],
)
def test_a_slow_link(tmp_path, rates, slow):
    for port, rate in zip(adapters.add_node(tmp_path), rates):
        put(port, rate=rate)
    assert faults(read(tmp_path)).get("rdma.link_slow", "").count("runs at") == slow


def test_a_slower_port_beside_the_rails_and_25_gigabit_ethernet_are_no_fault(tmp_path):
    adapters.add_node(tmp_path)
    put(spare_card(tmp_path, 1), rate="200 Gb/sec (4X HDR)")
    put(spare_card(tmp_path, 2, board="MT_0000000531"), rate="25 Gb/sec (1X EDR)", link_layer="Ethernet")
    assert faults(read(tmp_path)) == {}


def test_m12_a_flapping_link_is_named_for_a_day(tmp_path):
    port = adapters.add_node(tmp_path)[5]
    put(port / "counters", link_downed=3)
    assert faults(read(tmp_path, HOUR)) == {}
    put(port / "counters", link_downed=7)
    assert faults(read(tmp_path, HOUR + 90)) == {
        "rdma.link_flapping": "mlx5_5:1 (0000:93:00.0): link_downed grew by 4 in 2 min"
    }
    named = [hour for hour in range(2, 60) if faults(read(tmp_path, hour * HOUR))]
    assert named == list(range(2, 26))
    assert (tmp_path / catalog.READINGS[1:]).read_text().count("uptime") == 25


def test_a_run_that_looks_before_it_verifies_does_not_lose_the_growth_since_an_old_reading(tmp_path):
    port = adapters.add_node(tmp_path)[5]
    put(port / "counters", link_downed=3)
    read(tmp_path, HOUR)
    put(port / "counters", link_downed=7)
    named = [list(faults(read(tmp_path, 100 * HOUR + later))) for later in (0, 600, 2 * HOUR)]
    assert named == [["rdma.link_flapping"], ["rdma.link_flapping"], []]


def test_a_roce_link_flaps(tmp_path):
    adapters.add_node(tmp_path, 1, layer="Ethernet", interface="rail0")
    put(tmp_path / "sys/class/net/rail0", carrier_down_count=1)
    assert faults(read(tmp_path)) == faults(read(tmp_path, 2000)) == {}
    put(tmp_path / "sys/class/net/rail0", carrier_down_count=3)
    assert "carrier_down_count grew by 2" in faults(read(tmp_path, 3000))["rdma.link_flapping"]


@pytest.mark.parametrize(
    ("layer", "counter", "before", "after", "named"),
    [
        ("InfiniBand", "counters/symbol_error", 500, 509, []),
        ("InfiniBand", "counters/symbol_error", 500, 510, ["rdma.link_errors"]),
        ("InfiniBand", "counters/port_rcv_errors", 500, 0, []),  # perfquery -R
        ("InfiniBand", "counters/port_rcv_errors", 500, 40, ["rdma.link_errors"]),
        ("InfiniBand", "counters/symbol_error", "N/A (no PMA)", "N/A (no PMA)", []),
        ("InfiniBand", "counters/port_xmit_discards", 0, 10**6, []),
        ("InfiniBand", "hw_counters/packet_seq_err", 0, 5000, ["rdma.packets_lost"]),
        ("Ethernet", "hw_counters/packet_seq_err", 0, 5000, []),
        ("Ethernet", "hw_counters/local_ack_timeout_err", 0, 5000, ["rdma.packets_lost"]),
    ],
)
def test_only_growth_counts(tmp_path, layer, counter, before, after, named):
    file = adapters.add_node(tmp_path, layer=layer)[0] / counter
    file.write_text(f"{before}\n")
    read(tmp_path)
    file.write_text(f"{after}\n")
    assert list(faults(read(tmp_path, 40 * HOUR))) == named


@pytest.mark.parametrize("text", ["", "{", "{}", "[1]", "7", '[{"uptime": "x"}]', '[{"uptime": 1, "counters": []}]'])
def test_damaged_readings_are_replaced(tmp_path, text):
    adapters.add_node(tmp_path)
    put(tmp_path / "run/gpunode", **{"port-counters.json": text})
    assert [checks.link_errors(read(tmp_path, at)).status for at in (100, 200)] == ["skip", "pass"]


@pytest.mark.parametrize(("received", "unanswered", "status"), [(0, 0, "skip"), (0, 4, "warn"), (9000, 4, "pass")])
def test_efa_behind_a_closed_security_group(tmp_path, received, unanswered, status):
    card = adapters.add_function(tmp_path, tmp_path / adapters.TREE, "0000:4f:00.0", "1d0f", "efa1", "020000", 0, "efa")
    port = adapters.add_device(tmp_path, card, "rdmap79s0", layer="Unknown")
    shutil.rmtree(port / "counters")
    put(port / "hw_counters", rx_pkts=received, unresponsive_remote_events=unanswered)
    assert checks.efa_unanswered(read(tmp_path)).status == status


def test_a_node_without_adapters_gets_no_line_and_no_file(tmp_path):
    state = read(tmp_path, base=with_h100s(1))
    assert {each(state).status for each in declared_in(checks)} == {"skip"}
    assert not summary_line(state) and not (tmp_path / "run").exists()


def test_functions_that_are_not_for_jobs(tmp_path):
    top = tmp_path / adapters.TREE
    paired = adapters.add_function(tmp_path, top, "6b1f:00:02.0", "15b3", "101a", "020000", driver="mlx5_core")
    adapters.add_device(tmp_path, paired, "mlx5_an0", layer="Ethernet", interface="enP1s1")
    adapters.link(paired / "net/enP1s1/master", top / "eth0")
    adapters.link(top / "eth0/device/driver", top / "hv_netvsc")
    adapters.add_function(tmp_path, top, "0000:40:00.0", "15b3", "1021", "020700", driver="vfio-pci")
    adapters.add_function(tmp_path, top, "0000:41:00.0", "15b3", "1979", "060400")  # a switch
    adapters.add_function(tmp_path, top, "0000:42:00.0", "1d0f", "ec20", "020000")  # ENA
    found = read(tmp_path).adapters
    assert len(found.functions) == 2 and not found.present
