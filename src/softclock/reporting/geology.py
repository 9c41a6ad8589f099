"""The geological time scale: boundaries in Ma and colours of the International Chronostratigraphic Chart, v2024/12."""

from typing import NamedTuple


class Interval(NamedTuple):
    name: str
    short: str
    base: float  # its top is the base of the interval before it
    colour: str


def _rank(table: str) -> tuple[Interval, ...]:
    rows = (row.strip().rsplit(maxsplit=3) for row in table.split(","))
    return tuple(Interval(name, short, float(base), f"#{colour}") for name, short, base, colour in rows)


EPOCHS = _rank("""
    Holocene H 0.0117 FEEBD2, Pleistocene Ple 2.58 FFEFAF, Pliocene Pli 5.333 FFFF99, Miocene Mio 23.04 FFFF00,
    Oligocene Oli 33.9 FEC07A, Eocene Eoc 56 FDB46C, Paleocene Pal 66 FDA75F, Late L 100.5 A6D84A, Early E 143.1 8CCD57,
    Late L 161.5 B3E3EE, Middle M 174.7 80CFD8, Early E 201.4 42AED0""")
PERIODS = _rank("""
    Quaternary Q 2.58 F9F97F, Neogene Ng 23.04 FFE619, Paleogene Pg 66 FD9A52, Cretaceous K 143.1 7FC64E,
    Jurassic J 201.4 34B2C9, Triassic Tr 251.902 812B92, Permian P 298.9 F04028, Carboniferous C 358.86 67A599,
    Devonian D 419.62 CB8C37, Silurian S 443.1 B3E1B6, Ordovician O 486.85 009270, Cambrian Cm 538.8 7FA056,
    Ediacaran Ed 635 FED96A, Cryogenian Cr 720 FECC5C, Tonian To 1000 FEBF4E, Stenian St 1200 FED99A""")
ERAS = _rank("""
    Cenozoic Cz 66 F2F91D, Mesozoic Mz 251.902 67C5CA, Paleozoic Pz 538.8 99C08D, Neoproterozoic NP 1000 FEB342,
    Mesoproterozoic MP 1600 FDB462, Paleoproterozoic PP 2500 F74370, Neoarchean NA 2800 F99BC1,
    Mesoarchean MA 3200 F768A9, Paleoarchean PA 3600 F4449F, Eoarchean EA 4031 DA037F""")
EONS = _rank("""
    Phanerozoic Ph 538.8 9AD9DD, Proterozoic Pr 2500 F73563, Archean Ar 4031 F0047F, Hadean Ha 4567 AE027E""")


def ranks_for(oldest: float) -> tuple[tuple[Interval, ...], tuple[Interval, ...]]:
    """The finer and the coarser rank that suit an axis which reaches back `oldest` Ma."""
    if oldest <= EPOCHS[-1].base:
        return EPOCHS, PERIODS
    return (PERIODS, ERAS) if oldest <= PERIODS[-1].base else (ERAS, EONS)
