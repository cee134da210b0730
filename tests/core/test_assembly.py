"""The log's disassembly, against the assembler: what it is given must come back."""

import re

import pytest

from gemmini_cli import main

PLAIN = """
    nop; li a0, -5; mv a1, a0; not a2, a1; seqz a3, a2; snez a4, a3; sext.w a5, a4; lui t0, 0xfffff
    addi t1, t2, -2048; sltiu s1, s2, 7; srai s3, s4, 63; sraiw s5, s6, 31; subw s7, s8, s9
    mulhsu s10, s11, t3; remuw t4, t5, t6; lwu a0, -4(sp); sh a1, -34(sp); lr.d a0, (sp)
    sc.w a0, a1, (sp); amomaxu.d a0, a1, (sp); flw ft0, 4(sp); fsd fs11, -8(sp)
    fnmsub.d fa0, fa1, fs2, ft11; fdiv.s fa0, fa1, fa2; fsgnjx.d ft1, ft2, ft3; fmax.s fs0, fs1, ft8
    flt.d a0, fa1, fa2; fcvt.lu.s a0, fa1; fcvt.s.d fa0, fa1; fmv.x.w a0, fa1; fmv.d.x fa0, a1
    fclass.s a0, fa0; csrr a0, cycle; csrrwi a0, frm, 3; csrc fflags, a1; fence ior,w; fence.i
    bgeu a0, a1, pc + 4; bltz a0, pc + 4; jal t0, pc + 0x4; j pc + 0x4
"""
COMPRESSED = """
    c.nop; c.li a0, -1; c.lui a1, 0xfffe0; c.addi a0, 31; c.addiw a0, -32; c.mv a2, sp; c.add a0, a1
    c.subw a0, a1; c.andi a0, 5; c.srli a0, 33; c.slli t0, 1; c.addi4spn a3, sp, 16
    c.addi16sp sp, -64; c.ld a0, 8(a2); c.fsd fa0, 0(a2); c.swsp t0, 12(sp); c.fldsp ft0, 8(sp)
    c.beqz a0, pc + 2; c.j pc + 2
"""


@pytest.mark.parametrize(
    ("option", "text"), [("norvc", PLAIN), ("rvc", COMPRESSED)], ids=["g", "c"]
)
def test_instructions_read_as_they_were_written(build_elf, capfd, option, text):
    written = re.split(r"\s*[;\n]\s*", text.strip())
    body = "\n".join(written).replace("pc +", ". +")
    source = f".option {option}\n.globl _start\n_start:\n{body}\nli a7, 93\necall\n"
    with pytest.raises(SystemExit):
        main(["run", "-l", str(build_elf(source, "a.S", user=True, startup=False))])
    logged = re.findall(r"\(0x\w{8}\) (.*)", capfd.readouterr().err)
    assert [" ".join(line.split()) for line in logged[:-2]] == written
