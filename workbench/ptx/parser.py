"""Parse a PTX module: its directives, variables and functions."""

import math
import re

from ..errors import CompileError
from .operands import OperandReader, Scope
from .syntax import TYPE_BITS, Function, Instruction, Location, Module, Operand, Register, Symbol, Variable
from .tokens import END, Tokens

MOST_PTX_BYTES = 64 * 2**20
_SPACES = {".global", ".const", ".shared", ".local", ".param"}
_LINKAGE = {".visible", ".extern", ".weak", ".common"}
_OPAQUE_TYPES = {"texref", "samplerref", "surfref"}
_OPCODE = re.compile(r"[a-z][\w.:]*")
_PLACE = re.compile(r"(?:\.loc|inlined_at)\s+(\d{1,9})\s+(\d{1,9})(?:\s+(\d{1,9}))?")
_FILE = re.compile(r'\.file\s+(\d{1,9})\s+"([^"]*)"(?:\s+"([^"]*)")?')


def parse(text: str) -> Module:
    """Parse PTX from any compiler. Malformed text raises `CompileError` with its line."""
    if len(text) > MOST_PTX_BYTES:
        raise CompileError(f"This PTX is {len(text) >> 20} MB long, and the limit is {MOST_PTX_BYTES >> 20} MB.")
    parser = _Parser(text)
    try:
        return parser.parse()
    except RecursionError:
        parser.tokens.fail("brackets are nested too deeply")


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = Tokens(text)
        self.reader = OperandReader(self.tokens)
        self.module = Module(text)
        # `.file` directives come last, after the `.loc` directives that use them.
        self.module.files = {int(number): name or first for number, first, name in _FILE.findall(text)}
        self.locations: tuple[Location, ...] = ()
        self.places: dict[str, list[Location]] = {}  # of each `.loc` directive: unrolled loops repeat them
        self.inlined_at: dict[Location, tuple[Location, ...]] = {}
        self.jumps: list[tuple[Instruction, Scope]] = []
        self.tables: list[tuple[list[str], Scope]] = []
        self.scopes = 0

    def parse(self) -> Module:
        tokens, module = self.tokens, self.module
        while tokens.peek() != END:
            is_extern = False
            while (token := tokens.take()) in _LINKAGE:
                is_extern |= token == ".extern"
            if token == ".version":
                module.version = tokens.take()
            elif token == ".target":
                module.target = tokens.take()
                while tokens.accept(","):
                    tokens.take()
            elif token == ".address_size":
                if self.reader.integer() != 64:
                    tokens.fail("only 64-bit addresses are supported")
            elif token in (".entry", ".func"):
                self.function(token == ".entry")
            elif token in _SPACES:
                module.variables |= {variable.name: variable for variable in self.variables(token, is_extern)}
            elif token == ".alias":
                self.alias()
            elif token == ".pragma":
                tokens.skip_statement()
            elif not token.startswith((".file", ".loc")):
                tokens.fail(f"expected a directive such as .version or .entry, but found `{token[:40]}`")
        if not (module.version and module.target):
            tokens.fail("PTX starts with a .version line and a .target line", 1)
        return module

    def alias(self) -> None:
        name = self.reader.name()
        self.tokens.expect(",")
        original = self.module.functions.get(self.reader.name()) or self.tokens.fail("no such function")
        self.module.functions[name] = original
        self.tokens.expect(";")

    def element_type(self) -> tuple[str, int, int, bool]:
        """The type, vector length and alignment that start a declaration, and whether it is marked `.ptr`."""
        tokens = self.tokens
        type_name, lanes, align, is_pointer = "", 1, 0, False
        while tokens.peek().startswith("."):
            word = tokens.take()[1:]
            if word == "align":
                stated = self.reader.integer()
                if not 0 < stated <= 2**24 or stated & (stated - 1):
                    tokens.fail("an alignment is a power of two")
                align = align if is_pointer else stated  # after `.ptr` it is the pointee's
            elif word in ("v2", "v4", "v8"):
                lanes = int(word[1])
            elif word == "attribute":
                while tokens.take() != ")":
                    pass
            elif word in TYPE_BITS or word in _OPAQUE_TYPES:
                type_name = word if word in TYPE_BITS else "u64"
            elif word == "ptr":
                is_pointer = True
            elif not (is_pointer and f".{word}" in _SPACES):
                tokens.fail(f"`.{word[:40]}` is not a type")
        if not type_name:
            tokens.fail("this declaration has no type")
        return type_name, lanes, align, is_pointer

    def variable(self, space: str, element: tuple[str, int, int, bool], is_extern: bool = False) -> Variable:
        tokens = self.tokens
        type_name, lanes, align, is_pointer = element
        name, extents = self.reader.name(), []
        while tokens.accept("["):
            extents.append(0 if tokens.peek() == "]" else self.reader.integer())
            tokens.expect("]")
        initial = self.reader.initialiser() if tokens.accept("=") else []
        item = max(TYPE_BITS[type_name] // 8, 1)
        count = math.prod(extents) * lanes or len(initial)
        if min(extents, default=0) < 0 or len(initial) > count or count * item > 2**38:
            tokens.fail(f"{name} has an impossible size")
        align = align or item * lanes
        is_array = bool(extents) or lanes > 1
        return Variable(name, space[1:], type_name, count * item, align, is_array, is_pointer, is_extern, (*initial,))

    def variables(self, space: str, is_extern: bool = False) -> list[Variable]:
        element = self.element_type()
        declared = [self.variable(space, element, is_extern)]
        while self.tokens.accept(","):
            declared.append(self.variable(space, element, is_extern))
        self.tokens.expect(";")
        return declared

    def parameters(self) -> list[Variable]:
        tokens, declared = self.tokens, list[Variable]()
        if tokens.accept("("):
            while not tokens.accept(")"):
                if (space := tokens.take()) not in (".param", ".reg"):
                    tokens.fail(f"expected `.param`, but found `{space[:40]}`")
                declared.append(variable := self.variable(space, self.element_type()))
                if space == ".reg":
                    self.reader.scope.registers[variable.name] = Register(variable.name, variable.type)
                if tokens.peek() != ")":
                    tokens.expect(",")
        return declared

    def function(self, is_entry: bool) -> None:
        tokens, reader = self.tokens, self.reader
        reader.scope, self.locations, self.jumps, self.tables = Scope(), (), [], []
        returns = self.parameters()
        name, line = reader.name(), tokens.line
        function = Function(name, is_entry, self.parameters(), returns, line)
        while tokens.peek().startswith("."):
            directive, values = tokens.take()[1:], []
            while tokens.peek()[:1].isdigit():
                values.append(reader.integer())
                tokens.accept(",")
            if directive == "pragma":
                tokens.skip_statement()
            function.directives[directive] = tuple(values)
        if tokens.accept(";"):
            self.module.functions.setdefault(name, function)
        else:
            tokens.expect("{")
            self.body(function)
            self.resolve_labels(function)
            function.is_defined = True
            self.module.functions[name] = function
        reader.scope = Scope()

    def body(self, function: Function) -> None:
        tokens, reader = self.tokens, self.reader
        scope = reader.scope
        while (token := tokens.take()) != "}":
            if token == "{":
                self.scopes += 1
                reader.scope = Scope(scope, f"#{self.scopes}")
                self.body(function)
                reader.scope = scope
            elif token == ".reg":
                self.registers(scope)
            elif token in _SPACES:
                for variable in self.variables(token):
                    scope.symbols[variable.name] = variable.name = variable.name + scope.suffix
                    function.variables[variable.name] = variable
            elif token.startswith(".loc"):
                self.locate(token)
            elif token == ".pragma":
                tokens.skip_statement()
            elif tokens.accept(":"):
                self.label(function, token)
            elif token != ";" and not token.startswith(".file"):
                function.instructions.append(self.instruction(token))

    def registers(self, scope: Scope) -> None:
        tokens = self.tokens
        type_name, lanes, _, _ = self.element_type()
        while True:
            name = self.reader.name()
            if tokens.accept("<"):
                scope.ranges[name] = (self.reader.integer(), type_name)
                tokens.expect(">")
            elif lanes > 1:
                scope.registers[name] = tuple(Register(f"{name}.{k}{scope.suffix}", type_name) for k in range(lanes))
            else:
                scope.registers[name] = Register(name + scope.suffix, type_name)
            if not tokens.accept(","):
                return tokens.expect(";")

    def locate(self, directive: str) -> None:
        if directive not in self.places:
            self.places[directive] = [
                Location(self.module.files.get(int(file), ""), int(line), int(column or 0))
                for file, line, column in _PLACE.findall(directive)
            ]
        if not (places := self.places[directive]):
            self.tokens.fail("`.loc` takes a file number, a line and a column")
        callers = self.inlined_at.get(places[1], (places[1],)) if len(places) > 1 else ()
        self.locations = self.inlined_at[places[0]] = (places[0], *callers[-200:])

    def label(self, function: Function, name: str) -> None:
        tokens, scope = self.tokens, self.reader.scope
        if name in scope.symbols:
            tokens.fail(f"{name} is defined twice")
        unique = scope.symbols[name] = name + scope.suffix
        if tokens.accept(".branchtargets"):
            targets = function.branch_targets[unique] = [self.reader.name()]
            while tokens.accept(","):
                targets.append(self.reader.name())
            self.tables.append((targets, scope))
        elif tokens.peek() in (".callprototype", ".calltargets"):
            tokens.skip_statement()
        else:
            function.labels[unique] = len(function.instructions)

    def instruction(self, opcode: str) -> Instruction:
        tokens, reader = self.tokens, self.reader
        line, guard = tokens.line, None
        if opcode == "@":
            predicate = reader.operand()
            if not (isinstance(predicate, Register) and predicate.type == "pred"):
                tokens.fail("`@` must be followed by a declared .pred register")
            guard, opcode = predicate, tokens.take()
        while tokens.peek().startswith(".") and tokens.peek()[1:2].isalpha() and len(opcode) < 300:
            opcode += tokens.take()  # modifiers may be set apart by spaces
        if not _OPCODE.fullmatch(opcode):
            tokens.fail(f"expected an instruction, but found `{opcode[:40]}`", line)
        read = reader.call_operand if opcode.startswith("call") else reader.operand
        operands: list[Operand] = []
        while not tokens.accept(";"):
            if operands and not tokens.accept(","):
                tokens.fail("expected `,` or `;` after this operand")
            operands.append(read())
            if reader.selectors:
                opcode += "".join(f".@{len(operands) - 1}{selector}" for selector in reader.selectors)
                reader.selectors.clear()
        instruction = Instruction(opcode, tuple(operands), guard, line, self.locations)
        if instruction.name in ("bra", "brx"):
            self.jumps.append((instruction, reader.scope))
        return instruction

    def resolve_labels(self, function: Function) -> None:
        """A jump may name a label that its scope declares later on."""
        for targets, scope in self.tables:
            targets[:] = map(scope.symbol, targets)
        for jump, scope in self.jumps:
            label = jump.operands[-1] if jump.operands else None
            name = scope.symbol(label.name.partition("#")[0]) if isinstance(label, Symbol) else ""
            wanted = function.branch_targets.get(name, [""]) if jump.name == "brx" else [name]
            if not all(target in function.labels for target in wanted):
                self.tokens.fail("this jumps to a label that is not defined", jump.ptx_line)
            jump.operands = (*jump.operands[:-1], Symbol(name))
