"""Writes a thin wrapper's source, from thin.jinja."""

from runner.programs.inclusion import Inclusion
from runner.script import thin
from runner.script.thin import ThinWrapper, Voting
from runner.script.wrapper import InnerCall, InnerMove, statements_in
from runner.settings.inputs.files import StoredFiles


def thin_source(wrapper: ThinWrapper, inputs: StoredFiles) -> str:
    inclusion, control = Inclusion(wrapper, inputs), wrapper.control
    dialect, body = inclusion.dialect, list(statements_in(wrapper.body))
    # Otherwise its buffers change only as they would in the kernel's own launch.
    sees_changes = wrapper.starts_early or (control and control.voting == Voting.VERDICTS)
    has_known_group = wrapper.local_size and wrapper.has_fixed_group
    return inclusion.rendered(
        "thin.jinja",
        prelude=dialect.prelude if sees_changes else (),
        head=inclusion.say(dialect.head if has_known_group else dialect.grid.head),
        wrapper=wrapper,
        control=control,
        statements="\n".join(control.statements) if control else "",
        work=(inclusion.call(s) if isinstance(s, InnerCall) else inclusion.move(s) for s in body),
        moves_bytes=any(isinstance(inner, InnerMove) for inner in body),
        words=thin,
    )
