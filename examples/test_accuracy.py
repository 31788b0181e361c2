"""Guard an accuracy with a recording: here, made-up readings whose labels come 20 events late."""

from streamgda import QDA, replay


def test_machines_are_still_told_apart(request):
    result = replay(request.path.with_name("machines.jsonl.gz"), QDA(), target="state")
    assert result.accuracy > 0.9
    assert not result.rejects
