import copy
import pickle

from toolcast import Gateway
from toolcast.testing import ScriptedModel


async def test_a_run_can_cross_to_another_process():
    def tally(counts: dict[str, int] | None = None, label: int | str = "") -> int:
        """Add up counts."""
        return sum(counts.values())

    model = ScriptedModel([("tally", {"counts": {"a": 2}}), ("tally", {"counts": 1}), "Two."], strict=True)
    run = await Gateway().run(model=model, messages="Add.", tools=[tally])
    assert pickle.loads(pickle.dumps(run)).messages == copy.deepcopy(run).messages == run.messages
