"""Allocations keep their addresses, bounds and state from launch to launch."""

import gc
from functools import cache

import numpy as np
import pytest

import workbench as wb
from workbench.simulator import events
from workbench.simulator.image import Image
from workbench.simulator.job import Buffer, Job, Pointer
from workbench.simulator.machine import run
from workbench.simulator.memory.address_space import AddressSpace, State
from workbench.simulator.memory.backing import Journal

pytestmark = pytest.mark.usefixtures("on_cpu")
SOURCE = """
struct Node { Node* next; long long v; };
__device__ int* kept;
__device__ Node* nodes[5120];
extern "C" {
__global__ void keep(int* a) { kept = a; }
__global__ void use(int* other) { kept[threadIdx.x] = 7; }
__global__ void make(int fails) { kept = new int(5); assert(!fails); }
__global__ void make_large(size_t size) { kept = (int*)malloc(size); *kept = 1; }
__global__ void get(int* out) { *out = *kept; }
__global__ void drop(int fails) { delete kept; assert(!fails); }
__global__ void make_many() { int i = blockIdx.x * 256 + threadIdx.x; nodes[i] = new Node{nullptr, i}; }
__global__ void drop_many(int* out) { int i = blockIdx.x * 256 + threadIdx.x; out[i] = nodes[i]->v; delete nodes[i]; }
__global__ void compare(const int* a, const int* b, int* out) { out[0] = a == b; out[1] = a < b; out[2] = b - a; }
__global__ void total(const int* p, const int* end, int* out) { int s = 0; for (; p < end; p++) s += *p; *out = s; }
__global__ void tag(int* out, size_t mask) { *(int*)(((size_t)out | 5ull << 48) & mask) = 1; }
__global__ void poke(int* a, int* b, long long i, long long j) { a[i] = 1; b[j] = 2; }
__global__ void copy(const int* from, int* to) { to[threadIdx.x] = from[threadIdx.x] + 1; }
__global__ void gather(int** table, int* sum) { atomicAdd(sum, *table[blockIdx.x * 32 + threadIdx.x]); }
}"""


@cache
def module():
    return wb.compile(SOURCE)


def ints(count):
    return np.zeros(count, np.int32)


def fault(launch, *arguments):
    with pytest.raises(wb.KernelError) as raised:
        launch(*arguments)
    return raised.value.findings[0]


def test_a_kept_pointer_works_in_a_launch_that_is_given_its_array():
    a = ints(8)
    module().keep[1, 1](a[4:])
    module().use[1, 4](a)
    assert a.tolist() == [0] * 4 + [7] * 4


@pytest.mark.parametrize("is_alive", [True, False])
def test_a_kept_pointer_never_reaches_another_array(is_alive):
    a = ints(4)
    module().keep[1, 1](a)
    if not is_alive:
        del a
        gc.collect()
    other = ints(4)
    assert "from an earlier launch" in fault(module().use[1, 4], other).message and not other.any()


def test_an_access_beside_a_view_says_how_to_reach_it():
    a = ints(8)
    module().keep[1, 1](a[:4])
    assert "from an earlier launch" in fault(module().use[1, 4], a[4:]).message
    assert "wb.pointer" in fault(module().poke[1, 1], a[1:], ints(1), -1, 0).message and not a.any()


def test_the_heap_lasts_and_a_failed_launch_leaves_it_alone():
    out = ints(1)
    module().make[1, 1](0)
    fault(module().make[1, 1], 1)
    fault(module().drop[1, 1], 1)
    module().drop[1, 1].trace(0)
    module().get[1, 1](out)
    assert out[0] == 5
    module().drop[1, 1](0)
    assert "after it was freed" in fault(module().get[1, 1], out).message
    assert "already freed" in fault(module().drop[1, 1], 0).message


def test_what_earlier_launches_never_freed_fills_the_heap():
    module().make_large[1, 1](5 << 20)
    assert "room on the heap" in fault(module().make_large[1, 1], 5 << 20).message
    module().drop[1, 1](0)


def test_the_heap_holds_thousands_of_pieces():
    out = ints(5120)
    module().make_many[20, 256]()
    module().drop_many[20, 256](out)
    assert (out == np.arange(5120)).all()


@pytest.mark.parametrize("first, second", [((0, 100), (0, 50)), ((0, 100), (60, 100)), ((70, 80), (3, 10))])
def test_views_compare_and_subtract_as_their_addresses_do(first, second):
    a, out = ints(100), ints(3)
    module().compare[1, 1](a[slice(*first)], a[slice(*second)], out)
    assert out.tolist() == [first[0] == second[0], first[0] < second[0], second[0] - first[0]]


def test_a_view_can_mark_the_end_of_another():
    a, out = np.ones(100, np.int32), ints(1)
    module().total[1, 1](a, a[60:], out)
    assert out[0] == 60


@pytest.mark.parametrize("stop", [50, 100])
@pytest.mark.parametrize("i, j, name, index", [(100, 0, "a", 100), (0, -1, "b", -1), (0, 2**32 - 1, "b", 2**32 - 1)])
def test_each_view_keeps_its_own_bounds(stop, i, j, name, index):
    whole = ints(200)
    finding = fault(module().poke[1, 1], whole[:stop], whole[50:], i, j)
    assert (finding.kind, finding.array, finding.index) == ("out-of-bounds", name, index) and not whole.any()


def test_no_two_allocations_lie_a_round_distance_apart():
    space = AddressSpace()
    starts = np.array([space.allocate(4 << number % 7 * 3, "x").address for number in range(2000)])
    assert len(set(starts % 2**36)) == len(starts)


@pytest.mark.parametrize("index", [2**36, -(2**36), 2**40])
def test_a_wild_index_is_put_down_to_its_own_array_and_not_the_nearest(index):
    for which, name in enumerate("ab"):
        finding = fault(module().poke[1, 1], ints(1), ints(1), index * (which == 0), index * (which == 1))
        assert (finding.array, finding.index) == (name, index)


def test_a_pointer_has_room_for_a_tag_of_the_kernels_own():
    out = ints(1)
    module().tag[1, 1](out, 2**48 - 1)
    assert out[0] == 1


@pytest.fixture
def image():
    return Image(module().copy._build.unit.program.syntax, space=AddressSpace())


def launch(image, entry, *addresses, blocks=1, **options):
    parameters = [address.to_bytes(8, "little") for address in addresses]
    outcome = run(image, Job(entry, (blocks, 1, 1), (32, 1, 1), 0, parameters, [], [], **options))
    outcome.commit()
    return outcome


@pytest.mark.parametrize("options", [{}, {"direct": True}, {"trace": True}])
@pytest.mark.parametrize("address", [None, 0x7F00_0000_1000])
def test_allocations_are_found_by_address(image, address, options):
    data = np.arange(64, dtype=np.int32)
    source, target = image.space.allocate(data.view(np.uint8), address=address), image.space.allocate(128)
    assert not launch(image, "copy", source.address + 16, target.address, **options).events
    assert (target.data.view(np.int32) == data[4:36] + 1).all()


@pytest.mark.parametrize("address", [None, 0x7F00_0000_1000])
def test_a_bad_address_is_put_down_to_its_allocation(image, address):
    space = image.space
    source, target = space.allocate(124, "source", address=address), space.allocate(128)

    def blamed(start):
        outcome = launch(image, "copy", start, target.address)
        (event,) = outcome.events
        place = outcome.memory.places.get(event.tag)
        return type(event), event.address - start, place and (place.allocation, place.state)

    assert blamed(source.address) == (events.OutOfBounds, 124, (source, State.LIVE))
    assert blamed(0x7F00_0001_0000) == (events.OutOfBounds, 0, None)
    space.free(source)
    assert blamed(source.address) == (events.OutOfBounds, 0, (source, State.FREED))
    assert space.find(source.address + 5) is source and source not in space.live()


def test_a_launch_sees_only_the_allocations_that_it_touches(image):
    cells = [image.space.allocate(np.int32([number]).view(np.uint8)) for number in range(20_000)]
    table = image.space.allocate(np.uint64([cell.address for cell in cells[::-25]]).view(np.uint8))
    total = image.space.allocate(4)
    outcome = launch(image, "gather", table.address, total.address, blocks=25, footprints=True)
    assert total.data.view(np.int32)[0] == sum(range(20_000)[::-25])
    assert set(outcome.footprints) == {table, total, *cells[::-25]}


def test_what_was_written_is_remembered_between_launches(image):
    first, second = (image.space.allocate(256, tracked=True) for _ in range(2))
    first.mark_written(0, 124)
    (event,) = launch(image, "copy", first.address, second.address, direct=True).events
    assert isinstance(event, events.UnsetRead) and event.address == first.address + 124
    outcome = launch(image, "copy", second.address, first.address + 128, footprints=True)
    assert not outcome.events and first.written(120, 256).tolist() == [1] * 4 + [0] * 4 + [1] * 128
    marks = {each: (start, set(marks), len(marks)) for each, (start, marks, _) in outcome.footprints.items()}
    assert marks == {second: (0, {1}, 128), first: (128, {2}, 128)}


def test_a_journal_undoes_a_commit(image):
    a = np.arange(32, dtype=np.int32)
    pointers, buffers = [Pointer(0, 0, 0), Pointer(1, 0, 1)], [Buffer("from", a, const=True), Buffer("to", a)]
    with pytest.raises(KeyboardInterrupt), Journal() as journal:
        run(image, Job("copy", (1, 1, 1), (32, 1, 1), 0, [b"", b""], pointers, buffers, journal=journal)).commit()
        assert a[0] == 1
        raise KeyboardInterrupt
    assert (a == np.arange(32)).all()
