"""Translate native functions, and all that they call, to LLVM IR."""

import ast
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple, cast, get_args, get_origin

from llvmlite import ir

from . import language
from .language import annotations_of, as_ctype, embedded_record
from .operations import OPERATIONS, WORD, CheckingBuilder


class Value(NamedTuple):
    word: ir.Value
    type: Any = int


def translate(exported: Iterable[Callable[..., Any]], checked: bool = False) -> ir.Module:
    """A module in which each exported function takes and returns 64-bit integers. If checked, it needs libasan."""
    unit = _Unit(CheckingBuilder if checked else ir.IRBuilder)
    for function in exported:
        unit.declare(function, function.__name__).linkage = ""
    while unit.waiting:
        _Body(unit, unit.waiting.pop()).translate()
    return unit.module


@cache
def _definitions(module: Any) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.FunctionDef)}


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise TypeError(problem)


def _is_record(value_type: Any) -> bool:
    return isinstance(value_type, type) and issubclass(value_type, language.Struct)


def _common_type(first: Any, second: Any) -> Any:
    """What is known of a value that is one of two. Fields and items are found by type, so it cannot be a guess."""
    return first if first == second else int


class _Unit:
    def __init__(self, builder: type[ir.IRBuilder]) -> None:
        self.module, self.builder = ir.Module(), builder
        self.functions: dict[Any, ir.Function] = {}
        self.waiting: list[Any] = []

    def declare(self, function: Any, name: str = "") -> ir.Function:
        if function not in self.functions:
            signature = ir.FunctionType(WORD, [WORD] * function.__code__.co_argcount)
            declared = ir.Function(self.module, signature, name or f"{function.__module__}.{function.__name__}")
            declared.linkage = "internal"
            declared.attributes.add("nounwind")
            declared.attributes.add(getattr(function, "llvm_attribute", "nounwind"))
            self.functions[function] = declared
            self.waiting.append(function)
        return self.functions[function]


class _Body:
    """One function. A method named after a kind of syntax node translates it."""

    def __init__(self, unit: _Unit, function: Any) -> None:
        self.unit, self.function, self.target = unit, function, unit.functions[function]
        self.slots = ir.IRBuilder(self.target.append_basic_block())
        self.start = self.target.append_basic_block()
        self.emit = unit.builder(self.start)
        self.variables: dict[str, Value] = {}  # a pointer to each, and its type
        self.unset = set(function.__code__.co_varnames)  # those that some path to here has not assigned
        self.loops: list[tuple[ir.Block, ir.Block]] = []  # where `continue` and `break` go

    def translate(self) -> None:
        definition = _definitions(inspect.getmodule(self.function)).get(self.function.__qualname__)
        if not definition or hasattr(self.function, "__wrapped__"):
            raise SyntaxError(f"{self.function.__name__} is not native code: it is nested or wrapped")
        self.visit(definition)
        self.emit.ret(WORD(0))
        self.slots.branch(self.start)

    def visit(self, node: ast.AST) -> Any:
        try:
            return getattr(self, type(node).__name__)(node)
        except (AttributeError, LookupError, NameError, TypeError, ValueError) as error:
            code = ast.unparse(node).partition("\n")[0]
            raise SyntaxError(f"{self.function.__name__} is not native code at `{code}`: {error}") from error

    def is_constant(self, node: ast.AST) -> bool:
        """Whether it is made of numbers and globals alone, so that Python can work it out."""
        variables = self.function.__code__.co_varnames
        return not any(isinstance(each, ast.Call) or getattr(each, "id", "") in variables for each in ast.walk(node))

    def static(self, node: ast.AST) -> Any:
        """The Python value of a constant, type or function."""
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        _require(names.isdisjoint(self.function.__code__.co_varnames), "this must not depend on a variable")
        return eval(ast.unparse(node), self.function.__globals__)

    # Statements

    def statements(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self.visit(statement)

    def leave(self, terminator: Callable[[Any], Any], operand: Any) -> None:
        terminator(operand)
        self.emit.position_at_end(self.target.append_basic_block())
        self.unset = set()  # no path goes on from here

    def FunctionDef(self, node: ast.FunctionDef) -> None:
        _require(not self.variables and node.name == self.function.__name__, "functions cannot be nested")
        for parameter, argument in zip(node.args.args, self.target.args, strict=True):
            self.assign(ast.Name(parameter.arg), Value(argument, annotations_of(self.function)[parameter.arg]))
        self.statements(node.body[ast.get_docstring(node) is not None :])

    def Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def Return(self, node: ast.Return) -> None:
        self.leave(self.emit.ret, self.visit(node.value).word if node.value else WORD(0))

    def Continue(self, node: ast.Continue) -> None:
        self.leave(self.emit.branch, self.loops[-1][0])

    def Break(self, node: ast.Break) -> None:
        self.leave(self.emit.branch, self.loops[-1][1])

    def Assign(self, node: ast.Assign) -> None:
        is_tuple = isinstance(node.value, ast.Tuple)
        values = [self.visit(each) for each in (cast(ast.Tuple, node.value).elts if is_tuple else [node.value])]
        for target in node.targets:
            for part, value in zip(cast(ast.Tuple, target).elts if is_tuple else [target], values, strict=True):
                self.assign(part, value)

    def AugAssign(self, node: ast.AugAssign) -> None:
        place = self.place(node.target)
        self.store(place, self.operate(type(node.op), self.load(place), self.visit(node.value)))

    def If(self, node: ast.If) -> None:
        before, after = self.unset, set()
        with self.emit.if_else(self.truth(self.visit(node.test))) as arms:
            for arm, body in zip(arms, (node.body, node.orelse)):
                with arm:
                    self.unset = set(before)
                    self.statements(body)
                    after |= self.unset
        self.unset = after

    def While(self, node: ast.While) -> None:
        self.loop(node, lambda: self.truth(self.visit(node.test)), lambda: None)

    def For(self, node: ast.For) -> None:
        emit, call = self.emit, cast(ast.Call, node.iter)
        bounds = [value.word for value in self.arguments(call)]
        over_bits = self.static(call.func) is language.lanes
        is_range = self.static(call.func) is range and len(bounds) in (1, 2)
        _require(is_range or over_bits and len(bounds) == 1, "a loop is over lanes, or a range without a step")
        state = self.slots.alloca(WORD)
        first, stop = (bounds[0], WORD(0)) if over_bits else [WORD(0), *bounds][-2:]
        emit.store(first, state)

        def advance() -> None:
            now = emit.load(state)
            emit.store(emit.and_(now, emit.sub(now, WORD(1))) if over_bits else emit.add(now, WORD(1)), state)
            self.assign(node.target, Value(emit.cttz(now, ir.IntType(1)(1)) if over_bits else now))

        self.loop(node, lambda: emit.icmp_signed("!=" if over_bits else "<", emit.load(state), stop), advance)

    def loop(self, node: ast.For | ast.While, test: Callable[[], ir.Value], advance: Callable[[], None]) -> None:
        _require(not node.orelse, "a loop cannot have an else")
        head, inside, after = (self.target.append_basic_block() for _ in range(3))
        unset = set(self.unset)
        self.emit.branch(head)
        self.emit.position_at_end(head)
        self.emit.cbranch(test(), inside, after)
        self.emit.position_at_end(inside)
        advance()
        self.loops.append((head, after))
        self.statements(node.body)
        self.loops.pop()
        self.emit.branch(head)
        self.emit.position_at_end(after)
        self.unset = unset

    # Places

    def place(self, node: ast.expr) -> Value:
        """A pointer to a variable, field or item, and the type stored there."""
        if isinstance(node, ast.Name):
            _require(node.id not in self.unset, f"{node.id} may not have been assigned")
            return self.variables[node.id]
        owner = self.visit(cast(ast.Attribute, node).value)
        if isinstance(node, ast.Attribute):
            index = WORD(getattr(as_ctype(owner.type), node.attr).offset // 8)
            return Value(self.item(owner.word, WORD, index), annotations_of(owner.type)[node.attr])
        position = cast(ast.Subscript, node).slice
        (item,), index = get_args(owner.type), self.visit(position).word
        _require(not self.is_constant(position) or self.static(position) >= 0, "an index does not count from the end")
        if _is_record(item):
            words = self.emit.mul(index, WORD(language.size_of(item) // 8))
            return Value(self.item(owner.word, WORD, words), Annotated[item, "embedded"])
        if get_origin(item) is Annotated:
            return Value(self.item(owner.word, ir.IntType(get_args(item)[1]), index))
        return Value(self.item(owner.word, WORD, index), item)

    def item(self, address: ir.Value, width: ir.Type, index: ir.Value) -> ir.Value:
        return self.emit.gep(self.emit.inttoptr(address, width.as_pointer()), [index], inbounds=True)

    def assign(self, node: ast.expr, value: Value) -> None:
        if isinstance(node, ast.Name):
            self.unset.discard(node.id)
            if node.id not in self.variables:
                self.variables[node.id] = Value(self.slots.alloca(WORD), value.type)
        self.store(self.place(node), value)

    def store(self, place: Value, value: Value) -> None:
        _require(place.type in (int, bool, value.type), "what is stored there has another type")
        self.emit.store(self.emit.trunc(value.word, place.word.type.pointee), place.word, align=1)

    def load(self, place: Value) -> Value:
        if record := embedded_record(place.type):
            return Value(self.emit.ptrtoint(place.word, WORD), record)
        return Value(self.emit.zext(self.emit.load(place.word, align=1), WORD), place.type)

    # Expressions

    def truth(self, value: Value) -> ir.Value:
        return self.emit.icmp_signed("!=", value.word, WORD(0))

    def operate(self, operation: Any, *operands: Value) -> Value:
        return Value(OPERATIONS[operation](self.emit, *(operand.word for operand in operands)))

    def choose(self, test: Value, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
        """Evaluate only one of two expressions."""
        result, types = self.slots.alloca(WORD), []
        with self.emit.if_else(self.truth(test)) as arms:
            for arm, evaluate in zip(arms, (if_true, if_false)):
                with arm:
                    value = evaluate()
                    self.emit.store(value.word, result)
                    types.append(value.type)
        return Value(self.emit.load(result), _common_type(*types))

    def Constant(self, node: ast.expr) -> Value:
        value = self.static(node)
        _require(isinstance(value, int) and -(2**63) <= value < 2**63, "a constant is a signed 64-bit integer")
        return Value(WORD(int(value)))

    def Name(self, node: ast.Name) -> Value:
        if node.id in self.function.__code__.co_varnames:
            return self.load(self.place(node))
        _require(node.id.isupper(), "only upper-case globals are constants")
        return self.Constant(node)

    def Attribute(self, node: ast.Attribute) -> Value:
        is_global = isinstance(node.value, ast.Name) and node.value.id not in self.function.__code__.co_varnames
        return self.Constant(node) if is_global and node.attr.isupper() else self.load(self.place(node))

    def Subscript(self, node: ast.Subscript) -> Value:
        return self.load(self.place(node))

    def BinOp(self, node: ast.BinOp) -> Value:
        value = self.operate(type(node.op), self.visit(node.left), self.visit(node.right))
        return self.Constant(node) if self.is_constant(node) else value  # a constant must not wrap

    def UnaryOp(self, node: ast.UnaryOp) -> Value:
        return self.operate(type(node.op), self.visit(node.operand))

    def Compare(self, node: ast.Compare) -> Value:
        def chain(left: Value, position: int) -> Value:
            right = self.visit(node.comparators[position])
            holds = self.operate(type(node.ops[position]), left, right)
            is_last = position + 1 == len(node.ops)
            return holds if is_last else self.choose(holds, lambda: chain(right, position + 1), lambda: holds)

        return chain(self.visit(node.left), 0)

    def BoolOp(self, node: ast.BoolOp) -> Value:
        first = self.visit(node.values[0])
        arms = [lambda: first, lambda: self.visit(ast.BoolOp(node.op, node.values[1:]))]
        if len(node.values) == 1:
            return first
        return self.choose(first, *(arms if isinstance(node.op, ast.Or) else reversed(arms)))

    def IfExp(self, node: ast.IfExp) -> Value:
        return self.choose(self.visit(node.test), lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def arguments(self, node: ast.Call) -> Sequence[Value]:
        _require(not node.keywords, "arguments go by position")
        return [self.visit(argument) for argument in node.args]

    def Call(self, node: ast.Call) -> Value:
        callee = self.static(node.func)
        if callee is cast:
            new_type, value = node.args
            return Value(self.visit(value).word, self.static(new_type))
        if callee is language.size_of:
            return self.Constant(node)
        values = self.arguments(node)
        if callee in OPERATIONS:
            return self.operate(callee, *values)
        _require(len(values) == callee.__code__.co_argcount, "every argument must be given")
        result = self.emit.call(self.unit.declare(callee), [value.word for value in values])
        return Value(result, annotations_of(callee)["return"])
