"""Add to each site what a profile needs: its tile, and the loop that loads that again."""

from dataclasses import replace

from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.expressions import Buffer, Scope
from gemmini_compiler._ir.traversal import uses
from gemmini_compiler._passes.residence import Residence, residence_of
from gemmini_sim import Config
from gemmini_sim._host import Site, TileSite

_Tiles = dict[Buffer, tuple[s.Allocate, Residence]]


def name_tiles(function: s.Function, config: Config) -> s.Function:
    return replace(function, body=_walk(function.body, (), {}))


def _walk(block: s.Block, loops: tuple[s.For, ...], tiles: _Tiles) -> s.Block:
    return tuple(_named(statement, loops, tiles) for statement in block)


def _named(statement: s.Stmt, loops: tuple[s.For, ...], tiles: _Tiles) -> s.Stmt:
    match statement:
        case s.For(body=body):
            return replace(statement, body=_walk(body, (*loops, statement), tiles))
        case s.Allocate(buffer, body):
            tiles[buffer] = statement, residence_of(statement, loops)
            return replace(statement, body=_walk(body, loops, tiles))
        case s.Transfer(body):
            return s.Transfer(_walk(body, loops, tiles))
        case s.If(test, body, otherwise):
            return s.If(test, _walk(body, loops, tiles), _walk(otherwise, loops, tiles))
        case s.Invoke(site=site) if site and statement.tiles:
            return replace(statement, site=_site(statement, tiles))
    return statement


def _site(call: s.Invoke, tiles: _Tiles) -> Site:
    assert call.site is not None
    local = next((each.buffer for each in call.tiles if each.buffer in tiles), None)
    if local is None:
        return call.site
    (alloc, residence), where = tiles[local], (call.site.where, call.site.fence_after)
    spare = alloc.copy is not None or bool(residence.distinct) or not residence.rotating
    moved = [each for each in call.tiles if each.buffer.scope == Scope.DRAM]
    if len(moved) != 1:
        return TileSite(*where, tile=local.name, has_spare=spare)
    again = (loop.var.name for loop in residence.rotating if not uses(moved[0].origin, loop.var))
    tensor = moved[0].buffer.name
    return TileSite(
        *where, tile=local.name, tensor=tensor, reloaded_by=next(again, ""), has_spare=spare
    )
