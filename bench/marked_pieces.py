"""A phase of 10,000 marked pieces of about 20 ns, and a phase of the same pieces without marks."""

import ppamltracer


def main() -> None:
    with ppamltracer.Tracer() as tracer:
        unmarked, marked, piece = map(tracer.create_phase, ["unmarked", "marked", "piece"])
        with unmarked.running():
            for number in range(10_000):
                number * 3
        with marked.running():
            for number in range(10_000):
                with piece.running():
                    number * 3


if __name__ == "__main__":
    main()
