"""Archives from OTF2's own writer, and what its own reader finds in one."""

import collections
import random
import struct
from pathlib import Path

import _otf2
import otf2
from otf2 import events
from support import run


def check_with_their_tool(anchor):
    assert run("otf2-print", "--silent", "-Werror", anchor).stderr == ""


def their_calls(anchor):
    """Calls (location, region, depth, start, duration, self time, values), metrics' samples, and other records."""
    calls, samples, stacks, others = [], collections.defaultdict(list), collections.defaultdict(list), 0
    crossed = collections.defaultdict(list)
    with otf2.reader.open(str(anchor)) as archive:
        for location, event in archive.events:
            stack = stacks[location]
            values = {key.name: value for key, value in (event.attributes or {}).items()}
            is_continued, _ = (values.pop(f"ppamltracer.{mark}", 0) for mark in ["continued", "unfinished"])
            if isinstance(event, (events.Enter, events.CallingContextEnter)):
                new = {"start": event.time, "inner": 0, "values": values, "parameters": {}}
                stack.append({**(crossed[location].pop() if is_continued else new), "piece": event.time})
            elif isinstance(event, (events.Leave, events.CallingContextLeave)):
                call, region = stack.pop(), (event if isinstance(event, events.Leave) else event.calling_context).region
                length, values = event.time - call["start"], {**call["values"], **values, **call["parameters"]}
                if is_continued:
                    crossed[location].append(call)
                else:
                    calls.append(
                        (location.name, region.name, len(stack), call["start"], length, length - call["inner"], values)
                    )
                for caller in stack[-1:]:
                    caller["inner"] += event.time - call["piece"]
            elif isinstance(event, events.Metric):
                for member, value in zip(event.metric.members, event.values):
                    samples[member.name].append(value)
            elif isinstance(event, (events.ParameterInt, events.ParameterString)) and stack:
                stack[-1]["parameters"][event.parameter.name] = (
                    event.string if hasattr(event, "string") else event.value
                )
            else:
                others += 1
    return calls, samples, others


REGIONS = 300
#: Those of the attributes `small`, `signed`, `large`, `real` and `text`.
TYPES = [_otf2.TYPE_UINT8, _otf2.TYPE_INT32, _otf2.TYPE_UINT64, _otf2.TYPE_DOUBLE, _otf2.TYPE_STRING]
NAMES = ["", "machine", "small", "signed", "large", "real", "text", "energy", "size", "MPI_COMM_WORLD", "f.c", "é", "b"]


def write_random(seed, calls, location_ids=(0, 2**32, 7)):
    """Writes t.otf2 in nanoseconds, in the smallest chunks. Each location has its own ids, and its own clock."""
    choose = random.Random(seed)
    archive = _otf2.Archive_Open(
        ".", "t", _otf2.FILEMODE_WRITE, 256 << 10, 256 << 10, _otf2.SUBSTRATE_POSIX, _otf2.COMPRESSION_NONE
    )
    flushing = _otf2.FlushCallbacks(pre_flush=lambda *_: _otf2.FLUSH, post_flush=None)
    _otf2.Archive_SetFlushCallbacks(archive, flushing, None)
    _otf2.Archive_SetSerialCollectiveCallbacks(archive)
    _otf2.Archive_OpenEvtFiles(archive)
    _otf2.Archive_OpenDefFiles(archive)
    for index, id in enumerate(location_ids):
        writer, local = _otf2.Archive_GetEvtWriter(archive, id), _otf2.Archive_GetDefWriter(archive, id)
        end = write_events(writer, choose, calls, uses_contexts=index == 2)
        for kind, ids in [
            (_otf2.MAPPING_REGION, REGIONS),
            (_otf2.MAPPING_STRING, len(NAMES)),
            (_otf2.MAPPING_CALLING_CONTEXT, REGIONS),
        ]:
            mapping = _otf2.IdMap_Create(_otf2.ID_MAP_SPARSE if index % 2 else _otf2.ID_MAP_DENSE, ids)
            for own in sorted(choose.sample(range(ids), ids // 2)) if index % 2 else range(ids):
                _otf2.IdMap_AddIdPair(mapping, own, choose.randrange(ids))
            _otf2.DefWriter_WriteMappingTable(local, kind, mapping)
        for time in sorted(choose.sample(range(START, end), [3, 1, 2][index % 3])):
            _otf2.DefWriter_WriteClockOffset(local, time, choose.randint(-300, 300), 0.0)
        _otf2.Archive_CloseEvtWriter(archive, writer)
        _otf2.Archive_CloseDefWriter(archive, local)
    _otf2.Archive_CloseEvtFiles(archive)
    _otf2.Archive_CloseDefFiles(archive)
    write_definitions(_otf2.Archive_GetGlobalDefWriter(archive), location_ids)
    _otf2.Archive_Close(archive)
    return Path("t.otf2")


START = 7 * 10**15


def write_events(writer, choose, calls, uses_contexts):
    def attributes():
        if choose.random() > 0.1:
            return None
        made = _otf2.AttributeList_New()
        values = [
            choose.randrange(256),
            choose.randint(-5, 5),
            choose.getrandbits(62),
            choose.random(),
            choose.randrange(len(NAMES)),
        ]
        adders = ["Uint8", "Int32", "Uint64", "Double", "StringRef"]
        for id in choose.sample(range(5), 2):
            getattr(_otf2, f"AttributeList_Add{adders[id]}")(made, id, values[id])
        return made

    now, stack = START, []
    while calls or stack:
        now += choose.choice([0, 1, 50, 1000, 100_000])
        action = choose.random()
        if action < 0.05:
            _otf2.EvtWriter_MpiSend(writer, attributes(), now, 0, 0, 1, 1024)
            _otf2.EvtWriter_MpiIrecvRequest(writer, None, now, choose.getrandbits(40))
            _otf2.EvtWriter_MpiCollectiveBegin(writer, None, now)
            _otf2.EvtWriter_OmpFork(writer, None, now, 4)
            _otf2.EvtWriter_MpiRequestTest(writer, None, now, 9)
        elif action < 0.1:
            _otf2.EvtWriter_Metric(
                writer, None, now, 0, [_otf2.TYPE_DOUBLE], [_otf2.MetricValue(floating_point=choose.uniform(-9, 9))]
            )
        elif action < 0.12:
            _otf2.EvtWriter_ParameterInt(writer, None, now, 0, choose.randint(-2, 2**40))
        elif calls and (not stack or (action < 0.55 and len(stack) < 20)):
            calls -= 1
            stack.append(choose.randrange(REGIONS))
            if uses_contexts:
                _otf2.EvtWriter_CallingContextEnter(writer, attributes(), now, stack[-1], 2)
            else:
                _otf2.EvtWriter_Enter(writer, attributes(), now, stack[-1])
        else:
            (_otf2.EvtWriter_CallingContextLeave if uses_contexts else _otf2.EvtWriter_Leave)(
                writer, attributes(), now, stack.pop()
            )
    return now


def write_definitions(writer, location_ids):
    def define(kind, *fields):
        getattr(_otf2, f"GlobalDefWriter_Write{kind}")(writer, *fields)

    names = NAMES + [f"region {n}" for n in range(REGIONS)] + [f"thread {id}" for id in location_ids]
    define("ClockProperties", 10**9, START - 10**6, 10**12, 10**18)
    for id, name in enumerate(names):
        define("String", id, name)
    define("SystemTreeNode", 0, 1, 1, _otf2.UNDEFINED_SYSTEM_TREE_NODE)
    define("LocationGroup", 0, 1, _otf2.LOCATION_GROUP_TYPE_PROCESS, 0, _otf2.UNDEFINED_LOCATION_GROUP)
    for id in location_ids:
        define("Location", id, names.index(f"thread {id}"), _otf2.LOCATION_TYPE_CPU_THREAD, 1, 0)
    for id in range(REGIONS):
        name = len(NAMES) + id
        define(
            "Region",
            id,
            name,
            name,
            0,
            _otf2.REGION_ROLE_FUNCTION,
            _otf2.PARADIGM_USER,
            _otf2.REGION_FLAG_NONE,
            10,
            id + 1,
            id + 9,
        )
    for id in range(REGIONS):
        define(
            "CallingContext",
            id,
            (7 * id) % REGIONS,
            _otf2.UNDEFINED_SOURCE_CODE_LOCATION,
            _otf2.UNDEFINED_CALLING_CONTEXT,
        )
    for id, kind in enumerate(TYPES):
        define("Attribute", id, 2 + id, 0, kind)
    define(
        "MetricMember",
        0,
        7,
        0,
        _otf2.METRIC_TYPE_USER,
        _otf2.METRIC_ABSOLUTE_POINT,
        _otf2.TYPE_DOUBLE,
        _otf2.BASE_DECIMAL,
        0,
        0,
    )
    define("MetricClass", 0, [0], _otf2.METRIC_ASYNCHRONOUS, _otf2.RECORDER_KIND_CPU)
    define("Parameter", 0, 8, _otf2.PARAMETER_TYPE_INT64)
    define(
        "Group", 0, 0, _otf2.GROUP_TYPE_COMM_LOCATIONS, _otf2.PARADIGM_MPI, _otf2.GROUP_FLAG_NONE, list(location_ids)
    )
    define("Group", 1, 0, _otf2.GROUP_TYPE_COMM_GROUP, _otf2.PARADIGM_MPI, _otf2.GROUP_FLAG_NONE, [0])
    define("Comm", 0, 9, 1, _otf2.UNDEFINED_COMM, _otf2.COMM_FLAG_NONE)


def write_like_score_p(folder, ranks=2, slowness=1):
    """On each rank, main calls solve twice, which calls itself once. A running total of cycles precedes each event."""
    with otf2.writer.open(str(folder), timer_resolution=2_000_000_000) as archive:
        made = archive.definitions
        node = made.system_tree_node("host")
        main, solve = (
            made.region(name, source_file="solver.c", begin_line_number=line)
            for line, name in enumerate(["main", "solve"], 1)
        )
        member = made.metric_member(
            "PAPI_TOT_CYC", metric_mode=otf2.MetricMode.ACCUMULATED_START, value_type=otf2.Type.UINT64, unit="#"
        )
        cycles = made.metric_class([member], occurrence=otf2.MetricOccurrence.SYNCHRONOUS_STRICT)
        for rank in range(ranks):
            group = made.location_group(f"MPI Rank {rank}", system_tree_parent=node)
            writer = archive.event_writer_from_location(made.location("Master thread", group=group))
            steps = [(0, main), (10, solve), (20, solve), (50, None), (70, None), (80, solve), (90, None), (100, None)]
            stack = []
            for time, region in steps:
                tick = 10**15 + 2000 * time * slowness
                writer.metric(tick, cycles, [2**60 + 3 * time])
                writer.enter(tick, region) if region else writer.leave(tick, stack.pop())
                stack += [region] if region else []


def write_threads(folder, threads, **options):
    """One process. A step is a time in nanoseconds, an action and its argument. Cycles run three times as fast."""
    with otf2.writer.open(str(folder), timer_resolution=10**9, **options) as archive:
        made = archive.definitions
        group = made.location_group("process", system_tree_parent=made.system_tree_node("host"))
        member = made.metric_member(
            "cycles", metric_mode=otf2.MetricMode.ACCUMULATED_START, value_type=otf2.Type.UINT64, unit="#"
        )
        cycles = made.metric_class([member], occurrence=otf2.MetricOccurrence.SYNCHRONOUS_STRICT)
        size = made.parameter("size", parameter_type=otf2.ParameterType.INT64)
        for number, steps in enumerate(threads):
            writer = archive.event_writer_from_location(made.location(f"thread {number}", group=group))
            for time, action, argument in steps:
                if action == "size":
                    writer.parameter_int(time, size, argument)
                elif action == "flush":
                    writer.buffer_flush(time, argument)
                elif action == "switch":
                    writer.measurement_on_off(time, getattr(otf2.MeasurementMode, argument))
                else:
                    file, _, name = argument.rpartition(":")
                    writer.metric(time, cycles, [3 * time])
                    getattr(writer, action)(time, made.region(name, source_file=file))


def write_big_endian():
    """No writer here has that byte order. One call of 300 ticks, with a value of each width."""

    def compressed(number):
        data = number.to_bytes(8, "big").lstrip(b"\0")
        return bytes([len(data)]) + data

    def record(kind, *fields):
        payload = b"".join(it if isinstance(it, bytes) else compressed(it) for it in fields)
        return bytes([kind, len(payload)]) + payload

    def chunk(events, *records):
        return b"\x03\x23" + struct.pack(">QQ", 1, events) + b"".join(records) + b"\x02\x01"

    strings = [record(10, id, text.encode() + b"\0") for id, text in enumerate(["", "thread", "step", "short", "real"])]
    definitions = [record(5, 10**6, 0, 2000), *strings, record(12, 0, 0, 0, b"\xff"), record(13, 0, 0, b"\1", 0)]
    definitions += [
        record(14, 258, 1, b"\1", 2, 0),
        record(15, 0, 2, 0, b"\1", 0, 0, 0),
        record(11, 0, 3, b"\6"),
        record(11, 1, 4, b"\n"),
    ]
    values = record(6, 2, 0, b"\6" + struct.pack(">h", -300), 1, b"\n" + struct.pack(">d", 1.5))
    Path("t").mkdir()
    Path("t/258.evt").write_bytes(
        chunk(2, b"\5", struct.pack(">Q", 1000), values, b"\x0c\0\5", struct.pack(">Q", 1300), b"\x0d\0")
    )
    Path("t/258.def").write_bytes(chunk(0))
    Path("t.def").write_bytes(chunk(0, *definitions))
    layout = struct.pack(">QQBBQQ", 1 << 20, 1 << 20, 1, 1, 1, len(definitions))
    Path("t.otf2").write_bytes(b"\x03\x23OTF2\0\3\2\3\0\2" + layout + bytes(3 + 4 + 8 + 8) + b"\2\1\0")
