"""Write a recording of made-up card payments and chargebacks: `python examples/payments.py FILE`.

Its clock runs fast. A chargeback, which takes weeks, comes here within five seconds.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

from streamgda.events.blocks import Record
from streamgda.files.recording import write_recording

PAYMENTS = 15_000
PARTITIONS = 3
FRAUD_SHARE = 0.03
PAYMENTS_A_SECOND = 500
START_MS = 1_767_225_600_000


def make_payment(rng: random.Random, number: int, fraud: bool) -> dict[str, Any]:
    return {
        "id": f"pay-{number}",
        "amount": round(rng.lognormvariate(4.8 if fraud else 3.6, 0.7), 2),
        "km_from_home": round(rng.lognormvariate(4.2 if fraud else 2.3, 0.9), 1),
        "payments_today": 1 + int(rng.expovariate(0.5 if fraud else 1.2)),
        "channel": rng.choices(["shop", "web", "phone"], [1, 7, 2] if fraud else [14, 5, 1])[0],
        "new_device": rng.random() < (0.6 if fraud else 0.06),
    }


def write_payments(path: Path) -> set[str]:
    """Payments are keyed by card, and chargebacks by payment. Returns the ids of the frauds."""
    rng, frauds = random.Random(0), set()
    timed: list[tuple[int, str, int, str, dict[str, Any]]] = []
    for number in range(PAYMENTS):
        time, card = START_MS + number * 1000 // PAYMENTS_A_SECOND, rng.randrange(2000)
        payment = make_payment(rng, number, fraud := rng.random() < FRAUD_SHARE)
        timed.append((time, "payments", card % PARTITIONS, f"card-{card}", payment))
        if fraud:
            frauds.add(payment["id"])
            chargeback = {"id": payment["id"], "outcome": "fraud"}
            timed.append(
                (time + rng.randint(1000, 5000), "chargebacks", 0, payment["id"], chargeback)
            )
    timed.sort(key=lambda entry: entry[0])
    with write_recording(path, "payments", "chargebacks") as write:
        write(
            Record(topic, partition, offset, time, key.encode(), json.dumps(value).encode())
            for offset, (time, topic, partition, key, value) in enumerate(timed)
        )
    return frauds


if __name__ == "__main__":
    write_payments(Path(sys.argv[1]))
