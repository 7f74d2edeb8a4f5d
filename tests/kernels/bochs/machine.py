"""Runs a static x86-64 Linux program on a processor that Bochs emulates, with no guest kernel.

The program must be linked with `-static -no-pie`, fit in 4 MB, and use one thread.
"""

import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from tests.support.embedding import output

PAGE, SECTOR = 4096, 512
PROGRAM = 0x400000  # where the linker puts the ELF header
IMAGE = PROGRAM - PAGE  # the image's first page is the top of the stack
SECTORS = 8 * 16 * 63  # the disk's geometry in SETTINGS
FLOPPY_BYTES = 1440 * 1024
PT_LOAD = 1
AT_NULL, AT_PHDR, AT_PHENT, AT_PHNUM, AT_PAGESZ, AT_RANDOM = 0, 3, 4, 5, 6, 25
PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")

SETTINGS = """\
megs: 256
romimage: file=/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file=/usr/share/vgabios/vgabios.bin
cpu: model={model}, count=1, reset_on_triple_fault=0
floppya: 1_44=floppy.img, status=inserted
boot: floppy
ata0-master: type=disk, path=disk.img, mode=flat, cylinders=8, heads=16, spt=63
port_e9_hack: enabled=1
display_library: term
log: bochs.log
panic: action=fatal
sound: driver=dummy
speaker: enabled=0
"""


def run(program: Path, model: str, variable: str) -> tuple[int, str]:
    """The program's exit status, and what it wrote to either stream.

    `variable` is its whole environment, as in `NAME=value`.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_floppy(folder / "floppy.img")
        (folder / "disk.img").write_bytes(_memory_image(program.read_bytes(), variable))
        (folder / "bochsrc").write_text(SETTINGS.format(model=model))
        (folder / "commands").write_text("continue\nquit\n")  # Debian's build starts in a debugger
        done = subprocess.run(
            ["bochs", "-q", "-f", "bochsrc", "-rc", "commands"],
            cwd=folder,
            env=os.environ | {"TERM": "vt100"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=300,
        )
    # boot.S writes STX, the program's output, ETX and the status.
    found = re.search(rb"\x02(.*?)\x03(.)", done.stdout, re.DOTALL)
    assert found, f"the program did not exit:\n{done.stdout.decode(errors='replace')}"
    return ord(found[2]), found[1].decode()


def _write_floppy(floppy: Path) -> None:
    symbols = {"IMAGE": IMAGE, "SECTORS": SECTORS, "PROGRAM": PROGRAM}
    definitions = [f"--defsym={name}={value}" for name, value in symbols.items()]
    assembled = floppy.with_suffix(".o")
    output("as", *definitions, Path(__file__).with_name("boot.S"), "-o", assembled)
    output("ld", "-Ttext=0x7c00", "--oformat=binary", assembled, "-o", floppy)
    os.truncate(floppy, FLOPPY_BYTES)


def _memory_image(elf: bytes, variable: str) -> bytes:
    """The stack that Linux would hand over, and then the program's segments."""
    image = bytearray(SECTORS * SECTOR)
    [table] = struct.unpack_from("<Q", elf, 32)  # e_phoff
    [count] = struct.unpack_from("<H", elf, 56)  # e_phnum
    headers = elf[table : table + count * PROGRAM_HEADER.size]
    for kind, _, offset, address, _, stored, size, _ in PROGRAM_HEADER.iter_unpack(headers):
        if kind == PT_LOAD:
            start = address - IMAGE
            assert PAGE <= start <= len(image) - size, "the program lies outside the image"
            image[start : start + stored] = elf[offset : offset + stored]

    # One string serves as the program's name, its environment and its random bytes.
    struct.pack_into(f"{PAGE // 2 - 1}s", image, PAGE // 2, variable.encode())
    string = IMAGE + PAGE // 2
    arguments = [1, string, 0]
    environment = [string, 0]
    auxiliary = {
        AT_PHDR: PROGRAM + table,
        AT_PHENT: PROGRAM_HEADER.size,
        AT_PHNUM: count,
        AT_PAGESZ: PAGE,
        AT_RANDOM: string,
        AT_NULL: 0,
    }
    stack = arguments + environment + [word for entry in auxiliary.items() for word in entry]
    struct.pack_into(f"<{len(stack)}Q", image, 0, *stack)
    return bytes(image)
