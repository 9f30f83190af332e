"""The constants, variables and files of an exported program, and the loops around its steps."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from runner.programs import c_text
from runner.script.buffers import Call
from runner.script.expressions import Expressions, Table
from runner.script.indexed import Number
from runner.script.loops import Nest
from runner.script.steps import Loop


class Declarations(Expressions):
    """Collects what a program's statements come to need. `set_up` gives the variables values."""

    has_doubles = True

    def __init__(self) -> None:
        super().__init__(Nest())
        self.files: dict[str, bytes] = {}
        self.constants: list[str] = []
        self.declarations: list[str] = []
        self.set_up: list[str] = []
        self._names: set[str] = set()
        self._known: dict[object, str] = {}  # the name that each thing has been given
        self._file_names: dict[bytes, str] = {}

    def name(self, hint: str, ending: str) -> str:
        self._names.add(name := c_text.unused_name(hint, ending, self._names))
        return name

    def constant(self, hint: str, ending: str, value: float) -> str:
        if (key := (hint, ending, value)) not in self._known:
            name = self._known[key] = self.name(hint.upper(), ending)
            self.constants.append(f"#define {name} {value if value >= 0 else f'({value})'}")
        return self._known[key]

    def declare(self, kind: str, name: str, value: str) -> str:
        self.declarations.append(f"static {kind} {name};".replace("* ", "*"))
        self.set_up.append(f"{name} = {value};")
        return name

    def declare_once(self, kind: str, hint: str, ending: str, value: str) -> str:
        """Equal values share one variable."""
        if value not in self._known:
            self._known[value] = self.declare(kind, self.name(hint, ending), value)
        return self._known[value]

    def declare_for_each_pass(
        self, nest: Nest, kind: str, name: str, make: Callable[[str], list[str]]
    ) -> str:
        """An object that is made beforehand for each pass of some of the loops around a step.

        `make` gives the statements that make the element which it is handed. That is also returned.
        """
        passes = nest.passes()
        sides = (f"[{max(one[loop.index] for one in passes) + 1}]" for loop in nest.loops)
        self.declarations.append(f"static {kind} {name}{''.join(sides)};".replace("* ", "*"))
        element = name + "".join(f"[{self.index_name(loop.index)}]" for loop in nest.loops)
        statements = make(element)
        for depth, loop in reversed(list(enumerate(nest.loops))):
            with self._within(Nest(nest.loops[:depth])):
                statements = self.loop(loop, statements.copy)
        self.set_up += statements
        return element

    def add_file(self, folder: str, hint: str, ending: str, content: bytes) -> str:
        """Returns its path as a C string. Equal contents share one file."""
        if content not in self._file_names:
            taken = {path.removeprefix(f"{folder}/") for path in self.files}
            path = self._file_names[content] = f"{folder}/{c_text.unused_name(hint, ending, taken)}"
            self.files[path] = content
        return c_text.string(self._file_names[content])

    def loop(self, loop: Loop, body: Callable[[], Sequence[str]]) -> list[str]:
        """A `for` statement, unless it has no pass or nothing to do. `body` is called inside it."""
        if not self.nest.reaches_into(loop):
            return []
        stop = self.field(loop, "stop")
        if isinstance(stop, int):
            stop = self.constant(self.index_name(loop.index), "_COUNT", stop)
        with self._within(self.nest.inside(loop)):
            statements = body()
        return [c_text.block(self.loop_head(loop, stop), statements)] if statements else []

    @contextlib.contextmanager
    def _within(self, nest: Nest) -> Iterator[None]:
        outside, self.nest = self.nest, nest
        yield
        self.nest = outside

    def named_sizes(self, call: Call, name: str) -> list[Number]:
        """As `sizes`, with a constant for each that has no formula."""
        sizes = self.sizes(call, name)
        axes = ["_X", "_Y", "_Z"] if len(sizes) > 1 else [""]
        return [
            size
            if isinstance(size, str)
            else self.constant(call.kernel.entry, f"_{name.upper()}{axis}", size)
            for size, axis in zip(sizes, axes, strict=False)
        ]

    def index_name(self, index: str) -> str:
        """A longer name than a letter may be one that C or a header has taken."""
        if (key := ("index", index)) not in self._known:
            is_letter = len(index) == 1 and index.isascii() and index.isalpha()
            hint = index if index.isidentifier() else "pass"
            ending = "_index" if index.isidentifier() and not is_letter else ""
            self._known[key] = self.name(hint, ending)
        return self._known[key]

    def scalar_name(self, name: str) -> str:
        """The variable for one of the host's."""
        if (key := ("scalar", name)) not in self._known:
            self._known[key] = self.name(name, "_value")
            self.declarations.append(f"static double {self._known[key]};")
        return self._known[key]

    def number_name(self, name: str, value: float) -> str:
        return self.constant(f"kernel {name}", "", value)

    def address_in(self, table: Table, hint: str) -> str:
        file = self.add_file("data", f"{hint} table", ".bin", table.values.tobytes())
        made = f"read_data({file}, {table.values.nbytes})"
        return c_text.plus(self.declare_once("char *", hint, "_table", made), table.place)

    def load(self, kind: str, address: str) -> str:
        return f"*({kind} *)({address})"
