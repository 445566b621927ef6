import sys

import ppamltracer

try:
    tracer = ppamltracer.Tracer().open()
except ppamltracer.OTFWriterInitializationError as error:
    print(error, file=sys.stderr)
    sys.exit(3)

spans = []
for line in sys.stdin:
    operation, name, number, kind, text = line.split()
    name, text = (bytes.fromhex(field[1:]).decode() for field in (name, text))
    values = {} if kind == "none" else {"key": {"int": int, "float": float, "text": str}[kind](text)}
    phase = tracer.create_phase(name)
    try:
        if operation in ("start", "stop"):
            getattr(phase, operation)(**values)
        elif operation == "begin":
            spans.append(phase.begin(lane="spans", **values))
        elif operation == "end":
            spans[int(number)].end(**values)
        elif operation == "record":
            phase.record_ns(10**18, 10**18 + int(number), lane="past", clock="epoch", **values)
        elif operation == "sample":
            tracer.create_counter(name).sample(float(text))
        else:
            tracer.name_lane(name)
        print("ok")
    except ppamltracer.InvalidArgumentError:
        print("error")
tracer.close()
