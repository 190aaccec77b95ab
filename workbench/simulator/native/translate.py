"""Translate native functions, and all that they call, to LLVM IR."""

import ast
import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple, cast, get_args, get_origin, get_type_hints

from llvmlite import ir

from . import language, planes

WORD, INT32, BYTE_POINTER = ir.IntType(64), ir.IntType(32), ir.IntType(8).as_pointer()
_ARITHMETIC = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem",
    ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "ashr",
}  # fmt: skip
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_LIBC: dict[Any, ir.FunctionType] = {
    language.calloc: ir.FunctionType(BYTE_POINTER, [WORD, WORD]),
    language.free: ir.FunctionType(ir.VoidType(), [BYTE_POINTER]),
    language.memcpy: ir.FunctionType(BYTE_POINTER, [BYTE_POINTER, BYTE_POINTER, WORD]),
    language.memset: ir.FunctionType(BYTE_POINTER, [BYTE_POINTER, INT32, WORD]),
}
_HANDLER = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, BYTE_POINTER, INT32])
_BUILT_INS: dict[Any, Callable[..., ir.Value]] = {
    min: lambda emit, a, b: emit.select(emit.icmp_signed("<", a, b), a, b),
    max: lambda emit, a, b: emit.select(emit.icmp_signed(">", a, b), a, b),
    language.below: lambda emit, a, b: emit.zext(emit.icmp_unsigned("<", a, b), WORD),
    language.lowest: lambda emit, a: emit.cttz(a, ir.IntType(1)(0)),
    language.popcount: lambda emit, a: emit.ctpop(a),
    **planes.EMITTERS,
}


class Value(NamedTuple):
    word: ir.Value
    type: Any = int


def translate(exported: Iterable[Callable[..., Any]]) -> ir.Module:
    """A module in which each exported function takes and returns 64-bit integers."""
    unit = _Unit()
    for function in exported:
        unit.declare(function, function.__name__).linkage = ""
    while unit.waiting:
        _Body(unit, unit.waiting.pop()).translate()
    return unit.module


@cache
def _hints(annotated: Any) -> dict[str, Any]:
    return get_type_hints(annotated, include_extras=True)


@cache
def _definitions(module: Any) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.FunctionDef)}


class _Unit:
    def __init__(self) -> None:
        self.module = ir.Module()
        self.functions: dict[Any, ir.Function] = {}
        self.waiting: list[Any] = []

    def declare(self, function: Any, name: str = "") -> ir.Function:
        if function not in self.functions:
            if function in _LIBC:
                declared = ir.Function(self.module, _LIBC[function], function.__name__)
            else:
                signature = ir.FunctionType(WORD, [WORD] * function.__code__.co_argcount)
                declared = ir.Function(self.module, signature, name or f"{function.__module__}.{function.__name__}")
                declared.linkage = "internal"
                declared.attributes.add("nounwind")
                declared.attributes.add(getattr(function, "llvm_attribute", "nounwind"))
                self.waiting.append(function)
            self.functions[function] = declared
        return self.functions[function]


class _Body:
    """One function. A method named after a kind of syntax node translates it."""

    def __init__(self, unit: _Unit, function: Any) -> None:
        self.unit, self.function, self.target = unit, function, unit.functions[function]
        self.slots = ir.IRBuilder(self.target.append_basic_block())
        self.start = self.target.append_basic_block()
        self.emit = ir.IRBuilder(self.start)
        self.variables: dict[str, Value] = {}
        self.loops: list[tuple[ir.Block, ir.Block]] = []  # where `continue` and `break` go

    def translate(self) -> None:
        definition = _definitions(inspect.getmodule(self.function))[self.function.__name__]
        for parameter, argument in zip(definition.args.args, self.target.args):
            self.assign(ast.Name(parameter.arg), Value(argument, _hints(self.function)[parameter.arg]))
        self.statements(definition.body[ast.get_docstring(definition) is not None :])
        self.emit.ret(WORD(0))
        self.slots.branch(self.start)

    def visit(self, node: ast.AST) -> Any:
        try:
            return getattr(self, type(node).__name__)(node)
        except (AttributeError, KeyError, NameError, TypeError, ValueError) as error:
            raise SyntaxError(f"{self.function.__name__} is not native code at `{ast.unparse(node)}`") from error

    def static(self, node: ast.AST) -> Any:
        """The Python value of a constant, type or function."""
        return eval(ast.unparse(node), self.function.__globals__)

    # Statements

    def statements(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self.visit(statement)

    def leave(self, terminator: Callable[[Any], Any], operand: Any) -> None:
        terminator(operand)
        self.emit.position_at_end(self.target.append_basic_block())

    def Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def Return(self, node: ast.Return) -> None:
        self.leave(self.emit.ret, self.visit(node.value).word if node.value else WORD(0))

    def Continue(self, node: ast.Continue) -> None:
        self.leave(self.emit.branch, self.loops[-1][0])

    def Break(self, node: ast.Break) -> None:
        self.leave(self.emit.branch, self.loops[-1][1])

    def Assign(self, node: ast.Assign) -> None:
        first = node.targets[0]
        if isinstance(first, ast.Tuple) and isinstance(node.value, ast.Tuple):
            pairs = list(zip(first.elts, map(self.visit, node.value.elts), strict=True))
        else:
            value = self.visit(node.value)
            pairs = [(target, value) for target in node.targets]
        for target, value in pairs:
            self.assign(target, value)

    def AugAssign(self, node: ast.AugAssign) -> None:
        self.assign(node.target, self.BinOp(ast.BinOp(node.target, node.op, node.value)))

    def If(self, node: ast.If) -> None:
        with self.emit.if_else(self.truth(node.test)) as arms:
            for arm, body in zip(arms, (node.body, node.orelse)):
                with arm:
                    self.statements(body)

    def While(self, node: ast.While) -> None:
        self.loop(lambda: self.truth(node.test), lambda: None, node.body)

    def For(self, node: ast.For) -> None:
        emit, call = self.emit, cast(ast.Call, node.iter)
        bounds = [self.visit(argument).word for argument in call.args]
        over_bits = {language.lanes: True, range: False}[self.static(call.func)]
        state = self.slots.alloca(WORD)
        first, stop = (bounds[0], WORD(0)) if over_bits else [WORD(0), *bounds][-2:]
        emit.store(first, state)

        def advance() -> None:
            now = emit.load(state)
            emit.store(emit.and_(now, emit.sub(now, WORD(1))) if over_bits else emit.add(now, WORD(1)), state)
            self.assign(node.target, Value(emit.cttz(now, ir.IntType(1)(1)) if over_bits else now))

        self.loop(lambda: emit.icmp_signed("!=" if over_bits else "<", emit.load(state), stop), advance, node.body)

    def loop(self, test: Callable[[], ir.Value], advance: Callable[[], None], body: list[ast.stmt]) -> None:
        head, inside, after = (self.target.append_basic_block() for _ in range(3))
        self.emit.branch(head)
        self.emit.position_at_end(head)
        self.emit.cbranch(test(), inside, after)
        self.emit.position_at_end(inside)
        advance()
        self.loops.append((head, after))
        self.statements(body)
        self.loops.pop()
        self.emit.branch(head)
        self.emit.position_at_end(after)

    # Places

    def place(self, node: ast.expr) -> Value:
        """A pointer to a variable, field or item, and the type stored there."""
        if isinstance(node, ast.Name):
            return self.variables[node.id]
        owner = self.visit(cast(ast.Attribute, node).value)
        if isinstance(node, ast.Attribute):
            fields = _hints(owner.type)
            return Value(self.item(owner.word, WORD, WORD(list(fields).index(node.attr))), fields[node.attr])
        (item,) = get_args(owner.type)
        width = ir.IntType(get_args(item)[1]) if get_origin(item) else WORD
        return Value(self.item(owner.word, width, self.visit(cast(ast.Subscript, node).slice).word))

    def item(self, address: ir.Value, width: ir.Type, index: ir.Value) -> ir.Value:
        return self.emit.gep(self.emit.inttoptr(address, width.as_pointer()), [index], inbounds=True)

    def assign(self, node: ast.expr, value: Value) -> None:
        if isinstance(node, ast.Name) and node.id not in self.variables:
            self.variables[node.id] = Value(self.slots.alloca(WORD), value.type)
        pointer = self.place(node).word
        self.emit.store(self.emit.trunc(value.word, pointer.type.pointee), pointer, align=1)

    def load(self, node: ast.expr) -> Value:
        pointer, stored = self.place(node)
        return Value(self.emit.zext(self.emit.load(pointer, align=1), WORD), stored)

    # Expressions

    def truth(self, node: ast.expr) -> ir.Value:
        return self.emit.icmp_signed("!=", self.visit(node).word, WORD(0))

    def Constant(self, node: ast.expr) -> Value:
        return Value(WORD(int(self.static(node))))

    def Name(self, node: ast.Name) -> Value:
        return self.load(node) if node.id in self.variables else self.Constant(node)

    def Attribute(self, node: ast.Attribute) -> Value:
        is_enum_member = isinstance(node.value, ast.Name) and node.value.id not in self.variables
        return self.Constant(node) if is_enum_member else self.load(node)

    def Subscript(self, node: ast.Subscript) -> Value:
        array = self.visit(node.value)
        (item,) = get_args(array.type)
        if not (isinstance(item, type) and issubclass(item, language.Struct)):
            return self.load(node)
        offset = self.emit.mul(self.visit(node.slice).word, WORD(language.size_of(item)))
        return Value(self.emit.add(array.word, offset), item)

    def BinOp(self, node: ast.BinOp) -> Value:
        operation = getattr(self.emit, _ARITHMETIC[type(node.op)])
        return Value(operation(self.visit(node.left).word, self.visit(node.right).word))

    def UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return Value(self.emit.zext(self.emit.not_(self.truth(node.operand)), WORD))
        operation = {ast.USub: self.emit.neg, ast.Invert: self.emit.not_}[type(node.op)]
        return Value(operation(self.visit(node.operand).word))

    def Compare(self, node: ast.Compare) -> Value:
        words = [self.visit(operand).word for operand in (node.left, *node.comparators)]
        result = ir.IntType(1)(1)
        for comparison, left, right in zip(node.ops, words, words[1:]):
            result = self.emit.and_(result, self.emit.icmp_signed(_COMPARISONS[type(comparison)], left, right))
        return Value(self.emit.zext(result, WORD))

    def BoolOp(self, node: ast.BoolOp) -> Value:
        """`and` and `or` short-circuit, and give 0 or 1."""
        first, *rest = node.values
        others = ast.BoolOp(node.op, rest) if rest else ast.Constant(isinstance(node.op, ast.And))
        arms = (others, ast.Constant(0)) if isinstance(node.op, ast.And) else (ast.Constant(1), others)
        return self.IfExp(ast.IfExp(first, *arms))

    def IfExp(self, node: ast.IfExp) -> Value:
        result = self.slots.alloca(WORD)
        with self.emit.if_else(self.truth(node.test)) as arms:
            for arm, expression in zip(arms, (node.body, node.orelse)):
                with arm:
                    value = self.visit(expression)
                    self.emit.store(value.word, result)
        return Value(self.emit.load(result), value.type)

    def Call(self, node: ast.Call) -> Value:
        callee = self.static(node.func)
        if callee is cast:
            return Value(self.visit(node.args[1]).word, self.static(node.args[0]))
        if callee is language.size_of:
            return self.Constant(node)
        words = [self.visit(argument).word for argument in node.args]
        if callee in _BUILT_INS:
            return Value(_BUILT_INS[callee](self.emit, *words))
        if callee is language.invoke:
            return self.call_c(self.emit.inttoptr(words[0], _HANDLER.as_pointer()), _HANDLER, words[1:])
        if callee in _LIBC:
            return self.call_c(self.unit.declare(callee), _LIBC[callee], words)
        if len(words) != callee.__code__.co_argcount:
            raise TypeError("wrong number of arguments")
        return Value(self.emit.call(self.unit.declare(callee), words), _hints(callee)["return"])

    def call_c(self, callee: ir.Value, signature: ir.FunctionType, words: list[ir.Value]) -> Value:
        arguments = [
            self.emit.inttoptr(word, wanted) if wanted == BYTE_POINTER else self.emit.trunc(word, wanted)
            for word, wanted in zip(words, signature.args, strict=True)
        ]
        result = self.emit.call(callee, arguments)
        return Value(self.emit.ptrtoint(result, WORD) if signature.return_type == BYTE_POINTER else WORD(0))
