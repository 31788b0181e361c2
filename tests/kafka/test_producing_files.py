"""`produce` reads what `replay` reads."""

import json
import lzma


def test_file_options_and_formats_reach_the_topic(kafka):
    table, arff = kafka.folder / "table", kafka.folder / "arff"
    table.write_bytes(lzma.compress("1.5 café\n2 thé\n".encode("cp1252")))
    arff.write_text("@relation r\n@attribute zone {1,2}\n@attribute y {a,b}\n@data\n2,a\n{1 b}\n")
    kafka.succeed("produce", table, "--topic", kafka.topic, "--no-header", "--encoding", "cp1252")
    outcome = kafka.run("produce", arff, "--topic", kafka.topic)
    assert "--categorical" in outcome.err
    assert [json.loads(record.value) for record in kafka.records(kafka.topic)] == [
        {"column 1": 1.5, "column 2": "café"},
        {"column 1": 2, "column 2": "thé"},
        {"zone": "2", "y": "a"},
        {"zone": "1", "y": "b"},
    ]
