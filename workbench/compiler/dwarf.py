"""Reads C types out of the DWARF in PTX that was compiled with -G."""

import inspect
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

from ..c_types import TENSOR_MAP_BYTES, Array, CType, Field, Opaque, Pointer, Scalar, Struct, Void, shape_of
from .mangling import demangle, unmangled

_SECTION = re.compile(r"\.section\s+(\S+)\s*\{([^}]*)\}")
_DATA = re.compile(r"\.b(8|16|32|64)\s+([^\n/]*)")
_ENCODINGS = {2: "bool", 4: "float{}", 5: "int{}", 6: "int{}", 7: "uint{}", 8: "uint{}", 16: "uint{}"}
# Structs to C++, numbers to NumPy. A library's is told from a user's of the same name by its first member.
_NUMBER_STRUCTS = {
    "__half": "float16", "float16": "float16", "half_t": "float16",
    "__nv_bfloat16": "bfloat16", "bfloat16": "bfloat16", "bfloat16_t": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn", "float_e4m3_t": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2", "float_e5m2_t": "float8_e5m2", "tfloat32_t": "float32",
    "complex<float>": "complex64", "complex<double>": "complex128",
}  # fmt: skip
_NUMBER_MEMBERS = {"__x", "storage", "data_", "__re_", "m_data"}
_COMPLEX_TYPEDEFS = {"cuFloatComplex": "complex64", "cuDoubleComplex": "complex128"}
_VOID = Void(name="void", size=0)

Die = Any  # pyelftools' debugging information entry


class Probe(NamedTuple):
    """A pointer that was declared only to show the type that it points to."""

    name: str
    function: str  # its symbol; empty at namespace scope
    target: CType


@dataclass
class DebugFunction:
    name: str  # with template arguments, without namespaces
    parameters: list[tuple[str, CType]]
    arrays: list[tuple[str, CType]]


@dataclass
class DebugInfo:
    functions: dict[str, DebugFunction] = field(default_factory=dict)  # by symbol, as are the rest
    variables: dict[str, CType] = field(default_factory=dict)
    probes: list[Probe] = field(default_factory=list)
    is_complete: bool = True  # no struct is known only by its name


def assemble(ptx: str) -> tuple[Any, dict[int, str]]:
    """pyelftools' view of the debug sections, and the label or symbol that each address in them stands for."""
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    addresses: dict[str, int] = {}

    def number(item: str) -> int:
        if item[0] == ".":  # a place in another section
            return int(item.partition("+")[2] or 0)
        return int(item, 0) if item[0].isdigit() else addresses.setdefault(item, len(addresses) + 1)

    @cache  # a library's headers bring 100,000 rows, nearly all of one byte
    def row_bytes(bits: str, row: str) -> bytes:
        return b"".join(number(item.strip()).to_bytes(int(bits) // 8, "little") for item in row.split(","))

    sections: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
    for name, text in _SECTION.findall(ptx):
        data = b"".join(starmap(row_bytes, _DATA.findall(text)))
        if (parameter := f"{name[1:]}_sec") in sections:
            sections[parameter] = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
    sections["config"] = DwarfConfig(little_endian=True, machine_arch="x64", default_address_size=8)
    return DWARFInfo(**sections), {address: label for label, address in addresses.items()}


def read_debug_info(ptx: str, entries: set[str], symbols: set[str], probe_prefix: str) -> DebugInfo:
    info, types = DebugInfo(), Types()
    for unit in assemble(ptx)[0].iter_CUs():
        for die in unit.get_top_DIE().iter_children():
            symbol = text_of(die, "MIPS_linkage_name") or text_of(die, "linkage_name") or text_of(die, "name")
            is_function = die.tag == "DW_TAG_subprogram"
            if is_function and symbol in entries:
                info.functions[symbol] = _function(die, types)
            elif die.tag == "DW_TAG_variable" and symbol in symbols:
                info.variables[symbol] = types.of(die)
            for variable in _variables(die) if is_function else [die]:
                name = text_of(variable, "name")
                if probe_prefix in name and isinstance(pointer := types.of(variable), Pointer):
                    info.probes.append(Probe(unmangled(name), symbol * is_function, pointer.target))
    info.is_complete = types.is_complete
    return info


def _function(die: Die, types: "Types") -> DebugFunction:
    parameters = [(text_of(child, "name"), types.of(child)) for child in _children(die, "formal_parameter")]
    arrays = [(text_of(child, "name"), types.of(child)) for child in _variables(die) if _is_array(child)]
    return DebugFunction(text_of(die, "name"), parameters, arrays)


def _variables(scope: Die) -> Iterator[Die]:
    yield from _children(scope, "variable")
    for block in _children(scope, "lexical_block"):
        yield from _variables(block)


def _is_array(die: Die) -> bool:
    while die.tag in ("DW_TAG_variable", "DW_TAG_typedef", "DW_TAG_const_type") and "DW_AT_type" in die.attributes:
        die = die.get_DIE_from_attribute("DW_AT_type")
    return bool(die.tag == "DW_TAG_array_type")


def value_of(die: Die, attribute: str, default: Any = None) -> Any:
    found = die.attributes.get(f"DW_AT_{attribute}")
    return default if found is None else found.value


def text_of(die: Die, attribute: str) -> str:
    return str(value_of(die, attribute, b"").decode(errors="replace"))


def _type_name(die: Die) -> str:
    """Some versions of NVRTC give mangled names, and others plain ones without namespaces. Both read the same here."""
    name = re.sub(r",\s*", ", ", re.sub(r"\w+::| (?=[*>])", "", demangle(text_of(die, "name"))))
    name = re.sub(r"^.*>::", "", name)
    return name if name.count("<") < 2 else name.partition("<")[0] + "<...>"


def _children(die: Die, tag: str) -> list[Die]:
    return [child for child in die.iter_children() if child.tag == f"DW_TAG_{tag}"]


class Types:
    """Converts each DWARF type once. Every method named after a tag takes a DIE of that tag."""

    def __init__(self) -> None:
        self._known: dict[int, CType] = {}
        self.is_complete = True

    def of(self, owner: Die) -> CType:
        if "DW_AT_type" not in owner.attributes:
            return _VOID
        die = owner.get_DIE_from_attribute("DW_AT_type")
        if die.offset in self._known:
            return self._known[die.offset]
        convert = getattr(self, die.tag.removeprefix("DW_TAG_"), None)
        return convert(die) if convert else _VOID

    def base_type(self, die: Die) -> CType:
        name, size = text_of(die, "name"), value_of(die, "byte_size", 0)
        if size > 8 or value_of(die, "encoding") not in _ENCODINGS:
            name = "unsigned " * ("UNSIGNED" in name) + "__int128" if "128-BIT" in name else name
            return Opaque(name=name, size=size, is_array=True)
        dtype_name = _ENCODINGS[value_of(die, "encoding")].format(8 * size)
        return Scalar(name=name, size=size, dtype_name=dtype_name, any_sign=name == "char")

    def const_type(self, die: Die) -> CType:
        return _constant(self.of(die))

    def volatile_type(self, die: Die) -> CType:
        target = self.of(die)
        return target if isinstance(target, Pointer) else replace(target, name=f"volatile {target.name}")

    def restrict_type(self, die: Die) -> CType:
        return self.of(die)

    def typedef(self, die: Die) -> CType:
        name, target = _type_name(die), self.of(die)
        if name in _COMPLEX_TYPEDEFS:
            return Scalar(name=name, size=target.size, dtype_name=_COMPLEX_TYPEDEFS[name])
        return target if "<" in name else replace(target, name=name)  # `traits<T>::type` says less than its meaning

    def pointer_type(self, die: Die) -> CType:
        target = self.of(die)
        if isinstance(target, Array) and target.name.endswith("]"):
            return Pointer(name=target.name.replace("[", " (*)[", 1), target=target)
        return Pointer(name=f"{target.name}*", target=target)

    def reference_type(self, die: Die) -> CType:
        target = self.of(die)
        return Pointer(name=f"{target.name}&", target=target)

    def subroutine_type(self, die: Die) -> CType:
        return Void(name="function", size=0)

    def array_type(self, die: Die) -> CType:
        ctype = self.of(die)
        for extent in reversed(_children(die, "subrange_type") or [die]):
            length = value_of(extent, "count", value_of(extent, "upper_bound", -1) + 1)
            length = length if 0 < length < 1 << 62 else None
            base, bracket, inner = ctype.name.partition("[")
            name = f"{base}[{length or ''}]{bracket}{inner}"
            ctype = Array(name=name, size=ctype.size * (length or 0), const=ctype.const, element=ctype, length=length)
        return ctype

    def enumeration_type(self, die: Die) -> CType:
        size = value_of(die, "byte_size", 4)
        members = _children(die, "enumerator")
        values = tuple((unmangled(text_of(m, "name")), value_of(m, "const_value")) for m in members)
        unsigned = any(value >= 1 << (8 * size - 1) for _, value in values)
        dtype_name = f"{'u' * unsigned}int{8 * size}"
        # DWARF does not give the underlying type, so either sign will do where the values do not tell.
        either = not unsigned and all(value >= 0 for _, value in values)
        name = _type_name(die) or "enum"
        return Scalar(name=name, size=size, dtype_name=dtype_name, any_sign=either, enumerators=values)

    def structure_type(self, die: Die) -> CType:
        name, size = _type_name(die) or "struct", value_of(die, "byte_size", 0)
        self._known[die.offset] = pending = Void(name=name, size=0)  # while its members are read
        self.is_complete &= size > 0
        members = _children(die, "inheritance") + _children(die, "member")
        fields = tuple(field for member in members for field in self._fields(member))
        if name in _NUMBER_STRUCTS and fields and fields[0].name in _NUMBER_MEMBERS:
            self._known[die.offset] = Scalar(name=name, size=size, dtype_name=_NUMBER_STRUCTS[name])
        elif size:
            self._known[die.offset] = Struct(
                name=name,
                size=size,
                fields=fields,
                align=max((_alignment(field.type) for field in fields), default=1),
                is_union=die.tag == "DW_TAG_union_type",
                tensor_map_offset=_tensor_map_offset(fields),
            )
            pending.definition.append(self._known[die.offset])
        return self._known[die.offset]

    union_type = class_type = structure_type

    def _fields(self, member: Die) -> list[Field]:
        name, ctype = text_of(member, "name"), self.of(member)
        offset = value_of(member, "data_member_location", 0)
        if not isinstance(offset, int):  # DW_OP_plus_uconst, and its operand
            offset = member.cu.structs.Dwarf_uleb128("").parse(bytes(offset[1:]))
        if width := value_of(member, "bit_size"):
            below = 8 * value_of(member, "byte_size", ctype.size) - value_of(member, "bit_offset", 0) - width
            return [Field(name, ctype, offset, (below, width))] if name else []
        if (not name or name.startswith("__b_")) and isinstance(ctype, Struct):  # an anonymous member, or a base
            return [field._replace(offset=offset + field.offset) for field in ctype.fields]
        return [] if not name or name.startswith("__nv_no_debug_dummy") else [Field(name, ctype, offset)]


def _constant(ctype: CType) -> CType:
    if ctype.const:
        return ctype
    name = f"{ctype.name} const" if ctype.name.endswith("*") else f"const {ctype.name}"
    if isinstance(ctype, Array):
        ctype = replace(ctype, element=_constant(ctype.element))
    return replace(ctype, name=name, const=True)


def _alignment(ctype: CType) -> int:
    element = shape_of(ctype)[1]
    return element.align if isinstance(element, Struct) else max(element.size, 1)


def _tensor_map_offset(fields: tuple[Field, ...]) -> int | None:
    """A tensor map is 128 bytes of integers in one array. A wrapper holds one, and otherwise only empty members."""
    filled = [field for field in fields if not _is_empty(field.type)]
    if len(filled) != 1:
        return None
    _, ctype, offset, _ = filled[0]
    if isinstance(ctype, Struct):
        return None if ctype.tensor_map_offset is None else offset + ctype.tensor_map_offset
    element = shape_of(ctype)[1]
    opaque = ctype.size == TENSOR_MAP_BYTES and isinstance(element, Scalar) and "int" in element.dtype_name
    return offset if opaque else None


def _is_empty(ctype: CType) -> bool:
    return isinstance(ctype, Struct) and all(_is_empty(field.type) for field in ctype.fields)
