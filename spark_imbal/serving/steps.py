"""A model's stages in order, each with the columns that it reads and writes."""

from collections.abc import Iterable
from dataclasses import dataclass

from spark_imbal.core.inputs import Input, Prediction
from spark_imbal.core.saved_format import StageRecord
from spark_imbal.core.servable import Output, Servable
from spark_imbal.serving.rows import Request


@dataclass(frozen=True)
class Step:
    """A stage at its place in a model."""

    stage: Servable
    inputs: list[Input]
    outputs: list[Output]

    def run(self, request: Request) -> None:
        results = self.stage.apply([request.read(each) for each in self.inputs])
        request.write(self.outputs, results)


def plan_steps(records: Iterable[StageRecord]) -> list[Step]:
    """A step for each record."""
    steps = []
    written: dict[str, Output] = {}
    for record in records:
        stage = record.make_stage(written)
        step = Step(stage, stage.inputs(), stage.outputs(record.defaults | record.given))
        written |= {output.column: output for output in step.outputs}
        steps.append(step)
    return steps


def list_request_inputs(steps: Iterable[Step]) -> dict[str, Input]:
    """The columns that a request must have: those that a stage reads, and no stage before it writes."""
    needed: dict[str, Input] = {}
    written: set[str] = set()
    for step in steps:
        for each in step.inputs:
            if each.column not in written and not isinstance(each, Prediction):
                needed.setdefault(each.column, each)
        written.update(output.column for output in step.outputs)
    return needed
